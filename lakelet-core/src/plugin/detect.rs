//! Finds the one format of a record or of a CREATE TABLE statement.

use super::{FormatPlugin, Plugins};
use crate::format::{Clause, TableDefinition};
use crate::metastore::TableRecord;
use crate::storage::Location;
use crate::{Error, Result};

impl Plugins {
    /// The format with the greatest claim on a record.
    pub fn format_of(&self, record: &TableRecord) -> Result<&'static FormatPlugin> {
        // First, because some views carry a table format's markers.
        if record.kind.is_view() {
            return Err(Error::invalid("it is a view, not a table"));
        }
        let claim = |plugin: &&'static FormatPlugin| Some((plugin.format.claim(record)?, *plugin));
        let mut claims = Vec::from_iter(self.formats.iter().filter_map(claim));
        claims.sort_by_key(|(claim, _)| *claim);
        match claims.as_slice() {
            [] => Err(Error::unsupported("no table format recognises its record")
                .with_help(self.available())),
            [.., (second, one), (first, other)] if first == second => Err(Error::invalid(format!(
                "its record is marked as both {} and {}",
                one.name, other.name
            ))),
            [.., (_, plugin)] => Ok(plugin),
        }
    }

    /// Where a record's data is, if any format knows.
    pub fn folder_of(&self, record: &TableRecord) -> Option<Location> {
        let folder = self.format_of(record).ok()?.format.location(record)?;
        Location::parse(&folder).ok()
    }

    /// The format that a statement asks for. Fails if the statement has a clause that it lacks.
    pub fn format_for(&self, definition: &TableDefinition) -> Result<&'static FormatPlugin> {
        let mut plugins = self.formats.clone();
        plugins.retain(|plugin| plugin.format.defines(definition));
        match plugins.as_slice() {
            [stand_in] if stand_in.left_out => Ok(stand_in),
            [plugin] => self.check_clauses(plugin, definition).map(|()| *plugin),
            [] => {
                let handler = definition.storage_handler.as_ref();
                let asked = match handler.or(definition.format.as_ref()) {
                    Some(name) => format!("format `{name}`"),
                    None => "the default format".into(),
                };
                Err(Error::unsupported(format!("{asked} is not supported"))
                    .with_help(self.available()))
            }
            [one, other, ..] => Err(Error::invalid(format!(
                "the statement asks for both {} and {}",
                one.name, other.name
            ))),
        }
    }

    fn check_clauses(&self, plugin: &FormatPlugin, definition: &TableDefinition) -> Result<()> {
        let require = |clause: Clause, problem: &str, remedy: &str| {
            let has_clause = |plugin: &&FormatPlugin| plugin.format.clauses().contains(&clause);
            if has_clause(&plugin) {
                return Ok(());
            }
            let suggestion = |other: &FormatPlugin| format!(", or use the format {}", other.name);
            let others = String::from_iter(self.formats().filter(has_clause).map(suggestion));
            Err(Error::unsupported(problem).with_help(format!("{remedy}{others}")))
        };
        if !definition.primary_key.is_empty() {
            let problem = "its format has no PRIMARY KEY";
            require(Clause::PrimaryKey, problem, "leave the key out")?;
        }
        let mut items = definition.partitioning.iter();
        if let Some(item) = items.find(|item| item.transform.is_some()) {
            let problem = format!("its format cannot partition by {item}");
            let remedy = "partition by a column";
            require(Clause::PartitionTransform, &problem, remedy)?;
        }
        Ok(())
    }

    fn available(&self) -> String {
        let describe = |plugin: &FormatPlugin| match plugin.format.variants() {
            [] => plugin.name.to_owned(),
            variants => format!("{} ({})", plugin.name, variants.join(", ")),
        };
        let names = Vec::from_iter(self.formats().map(describe));
        format!("the table formats in this build are: {}", names.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::context::TableContext;
    use crate::format::{Claim, Table, TableFormat};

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

    fn among(
        formats: Vec<&'static FormatPlugin>,
        record: &TableRecord,
    ) -> Result<&'static FormatPlugin> {
        Plugins {
            formats,
            ..Plugins::default()
        }
        .format_of(record)
    }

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
