//! How a crate adds a metastore or a table format: it registers one, and the binary links it.
//!
//! ```text
//! lakelet_core::register!(FormatPlugin::new("hudi", &HudiFormat));
//! lakelet_core::register!(MetastorePlugin::new("nessie", &["uri"], NessieMetastore::build));
//! ```

mod detect;
mod registry;

use std::sync::Arc;

pub use self::registry::Plugins;
use crate::config::CatalogOptions;
use crate::format::TableFormat;
use crate::metastore::Metastore;
use crate::{Error, Result};

/// Makes a metastore from its options. It checks them, but connects to nothing.
pub type BuildMetastore = fn(&CatalogOptions) -> Result<Arc<dyn Metastore>>;

/// A type of catalog.
#[derive(Debug)]
pub struct MetastorePlugin {
    name: &'static str,
    aliases: &'static [&'static str],
    options: &'static [&'static str],
    uri_scheme: Option<&'static str>,
    always_attached: bool,
    /// The Cargo feature that a stand-in asks for.
    feature: &'static str,
    /// `None` in a stand-in.
    build: Option<BuildMetastore>,
}

impl MetastorePlugin {
    /// A catalog type, with the option keys that it takes beyond those of every catalog.
    pub const fn new(
        name: &'static str,
        options: &'static [&'static str],
        build: BuildMetastore,
    ) -> Self {
        Self {
            options,
            build: Some(build),
            ..Self::left_out(name)
        }
    }

    /// Stands in for a plugin whose Cargo feature of this name is off, to tell that from a typo.
    pub const fn left_out(name: &'static str) -> Self {
        Self {
            name,
            aliases: &[],
            options: &[],
            uri_scheme: None,
            always_attached: false,
            feature: name,
            build: None,
        }
    }

    /// Other names for the type. Each is also the scheme of a URI that selects it.
    pub const fn with_aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// The scheme by which a bare URI on the command line selects this type.
    pub const fn with_uri_scheme(self, scheme: &'static str) -> Self {
        Self {
            uri_scheme: Some(scheme),
            ..self
        }
    }

    /// For a stand-in whose feature has another name than the type.
    pub const fn of_feature(self, feature: &'static str) -> Self {
        Self { feature, ..self }
    }

    /// Gives every session a catalog of this type and name, the default unless another is named.
    pub const fn always_attached(self) -> Self {
        Self {
            always_attached: true,
            ..self
        }
    }

    /// The name of the type.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its other names.
    pub fn aliases(&self) -> &'static [&'static str] {
        self.aliases
    }

    /// Whether every session has a catalog of this type.
    pub fn is_always_attached(&self) -> bool {
        self.always_attached
    }

    fn builder(&self) -> Result<BuildMetastore> {
        let Self { name, feature, .. } = self;
        self.build.ok_or_else(|| {
            Error::config(format!("catalog type `{name}` is left out of this build"))
                .with_help(format!("use a build with the `{feature}` feature"))
        })
    }
}

/// A table format.
#[derive(Debug)]
pub struct FormatPlugin {
    name: &'static str,
    /// What it does.
    pub format: &'static dyn TableFormat,
    left_out: bool,
}

impl FormatPlugin {
    /// A format, under the name that listings show.
    pub const fn new(name: &'static str, format: &'static dyn TableFormat) -> Self {
        Self {
            name,
            format,
            left_out: false,
        }
    }

    /// Stands in for a format that the build lacks: it claims that format's tables and refuses
    /// them, so that no other format reads them wrongly.
    pub const fn left_out(name: &'static str, stand_in: &'static dyn TableFormat) -> Self {
        Self {
            name,
            format: stand_in,
            left_out: true,
        }
    }

    /// The name of the format.
    pub fn name(&self) -> &'static str {
        self.name
    }
}

inventory::collect!(MetastorePlugin);
inventory::collect!(FormatPlugin);
