//! What a server's client may not do, since it is not the operator.

use lakelet_core::storage::{Fence, Location};
use lakelet_core::{Error, ErrorKind, Result};

use super::Scope;
use crate::catalog::Catalog;

impl Scope {
    pub(crate) fn require_operator(&self, statement: &str) -> Result<()> {
        if self.allowed_paths.is_none() {
            return Ok(());
        }
        let problem = format!("a client of the server cannot run {statement}");
        Err(Error::new(ErrorKind::Denied, problem)
            .with_help("only the operator can, unless `server.trust_clients` is set"))
    }

    /// Refuses a location that a client names outside the catalog's warehouse and the allowed paths.
    pub(crate) fn require_allowed(&self, catalog: &Catalog, location: &Location) -> Result<()> {
        let Some(allowed) = &self.allowed_paths else {
            return Ok(());
        };
        let warehouse = catalog.warehouse_folder();
        let fence = Fence::around(allowed.iter().chain(&warehouse));
        if fence.spells(location) && fence.check(location).is_ok() {
            return Ok(());
        }
        let name = &catalog.name;
        let problem =
            format!("{location} is or leads outside the warehouse of {name} and the allowed paths");
        Err(Error::new(ErrorKind::Denied, problem)
            .with_help("the operator can add its folder to `server.allowed_paths`"))
    }

    /// Lets the statement reach a catalog's warehouse, and a registered folder of that catalog.
    pub(crate) fn admit(&self, catalog: &Catalog, folder: Option<&Location>) {
        if let Some(fence) = self.storage.fence() {
            let warehouse = catalog.warehouse_folder();
            warehouse.inspect(|warehouse| fence.open(warehouse));
            folder.inspect(|folder| fence.admit(folder));
        }
    }
}
