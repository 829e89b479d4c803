//! Finds the one format of a record or of a CREATE TABLE statement.

use super::TableDefinition;
use crate::metastore::TableRecord;
use crate::plugin::{self, FormatPlugin};
use crate::{Error, Result};

/// The format with the greatest claim on a record.
pub(crate) fn of_record(record: &TableRecord) -> Result<&'static FormatPlugin> {
    among(FormatPlugin::all(), record)
}

fn among<'a>(plugins: Vec<&'a FormatPlugin>, record: &TableRecord) -> Result<&'a FormatPlugin> {
    // First, because some views carry a table format's markers.
    if record.kind.is_view() {
        return Err(Error::invalid("it is a view, not a table"));
    }
    let mut claims: Vec<_> = plugins
        .into_iter()
        .filter_map(|plugin| Some((plugin.format.claim(record)?, plugin)))
        .collect();
    claims.sort_by_key(|(claim, _)| *claim);
    match claims.as_slice() {
        [] => {
            Err(Error::unsupported("no table format recognises its record").with_help(available()))
        }
        [.., (second, one), (first, other)] if first == second => Err(Error::invalid(format!(
            "its record is marked as both {} and {}",
            one.name(),
            other.name()
        ))),
        [.., (_, plugin)] => Ok(plugin),
    }
}

/// The format that a statement asks for.
pub(crate) fn of_definition(definition: &TableDefinition) -> Result<&'static FormatPlugin> {
    let mut plugins = FormatPlugin::all();
    plugins.retain(|plugin| plugin.format.defines(definition));
    match plugins.as_slice() {
        [plugin] => Ok(plugin),
        [] => {
            let asked = definition
                .storage_handler
                .as_ref()
                .or(definition.format.as_ref());
            let asked = asked.map_or("the default format".into(), |name| {
                format!("format `{name}`")
            });
            Err(Error::unsupported(format!("{asked} is not supported")).with_help(available()))
        }
        [one, other, ..] => Err(Error::invalid(format!(
            "the statement asks for both {} and {}",
            one.name(),
            other.name()
        ))),
    }
}

fn available() -> String {
    let describe = |plugin: &FormatPlugin| match plugin.format.variants() {
        [] => plugin.name().to_owned(),
        variants => format!("{} ({})", plugin.name(), variants.join(", ")),
    };
    let names = Vec::from_iter(plugin::formats().into_iter().map(describe));
    format!("the table formats in this build are: {}", names.join(", "))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::format::{Claim, Table, TableContext, TableFormat};

    #[derive(Debug)]
    struct Claims(Claim);

    #[async_trait::async_trait]
    impl TableFormat for Claims {
        fn claim(&self, _: &TableRecord) -> Option<Claim> {
            Some(self.0)
        }

        async fn open(&self, _: TableRecord, _: TableContext) -> Result<Arc<dyn Table>> {
            Err(Error::unsupported("only detected"))
        }
    }

    static LAYOUT: FormatPlugin = FormatPlugin::new("layout", &Claims(Claim::FileLayout));
    static MARKED: FormatPlugin = FormatPlugin::new("marked", &Claims(Claim::Marker(1)));
    static RIVAL: FormatPlugin = FormatPlugin::new("rival", &Claims(Claim::Marker(1)));

    #[test]
    fn the_greatest_claim_wins_in_any_order() {
        for plugins in [vec![&LAYOUT, &MARKED], vec![&MARKED, &LAYOUT]] {
            assert_eq!(
                among(plugins, &TableRecord::default()).unwrap().name(),
                "marked"
            );
        }
    }

    #[test]
    fn equal_claims_are_an_error() {
        let error = among(vec![&MARKED, &LAYOUT, &RIVAL], &TableRecord::default()).unwrap_err();
        assert_eq!(
            error.to_string(),
            "its record is marked as both marked and rival"
        );
    }
}
