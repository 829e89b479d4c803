//! How a crate adds a metastore or a table format: it registers one, and the binary links it.
//!
//! ```text
//! lakelet_core::register!(FormatPlugin::new("hudi", &HudiFormat));
//! lakelet_core::register!(MetastorePlugin::new("nessie", &["uri"], NessieMetastore::build));
//! ```

use std::sync::Arc;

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
    pub(crate) options: &'static [&'static str],
    pub(crate) uri_scheme: Option<&'static str>,
    pub(crate) always_attached: bool,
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
            build: None,
        }
    }

    /// Other names for the type.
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

    pub(crate) fn builder(&self) -> Result<BuildMetastore> {
        let name = self.name;
        self.build.ok_or_else(|| {
            Error::config(format!("catalog type `{name}` is left out of this build"))
                .with_help(format!("use a build with the `{name}` feature"))
        })
    }

    pub(crate) fn named(name: &str) -> Result<&'static Self> {
        let names = |plugin: &'static Self| plugin.aliases.iter().copied().chain([plugin.name]);
        let all = inventory::iter::<Self>.into_iter();
        all.clone()
            .find(|plugin| names(plugin).any(|known| known.eq_ignore_ascii_case(name)))
            .ok_or_else(|| {
                let built: Vec<_> = metastores().into_iter().map(Self::name).collect();
                Error::config(format!("unknown catalog type `{name}`"))
                    .with_help(format!("this build has: {}", built.join(", ")))
                    .suggesting(name, all.flat_map(names))
            })
    }

    pub(crate) fn for_uri(uri: &str) -> Option<&'static Self> {
        let (scheme, _) = uri.split_once("://")?;
        inventory::iter::<Self>
            .into_iter()
            .find(|plugin| plugin.uri_scheme == Some(scheme))
    }
}

/// A table format.
#[derive(Debug)]
pub struct FormatPlugin {
    name: &'static str,
    pub(crate) format: &'static dyn TableFormat,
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

    /// Every format and stand-in, in an order that does not depend on the linker.
    pub(crate) fn all() -> Vec<&'static Self> {
        let mut all: Vec<_> = inventory::iter::<Self>.into_iter().collect();
        all.sort_by_key(|plugin| plugin.name);
        all
    }
}

inventory::collect!(MetastorePlugin);
inventory::collect!(FormatPlugin);

/// The metastores in this build, by name.
pub fn metastores() -> Vec<&'static MetastorePlugin> {
    let all = inventory::iter::<MetastorePlugin>.into_iter();
    let mut built: Vec<_> = all.filter(|plugin| plugin.build.is_some()).collect();
    built.sort_by_key(|plugin| plugin.name);
    built
}

/// The table formats in this build, by name.
pub fn formats() -> Vec<&'static FormatPlugin> {
    FormatPlugin::all()
        .into_iter()
        .filter(|plugin| !plugin.left_out)
        .collect()
}
