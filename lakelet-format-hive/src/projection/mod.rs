//! Athena's partition projection: the table's properties say which partitions there may be, and where.

mod dates;
mod domain;

use std::slice;

use datafusion::arrow::array::new_null_array;
use datafusion::arrow::datatypes::{FieldRef, Fields};
use lakelet_core::metastore::{TableRecord, partition_name};
use lakelet_core::scan::{ScanRequest, ValueFilter};
use lakelet_core::storage::Location;
use lakelet_core::{Context, Error, ErrorKind, Result};

use self::domain::{Choice, Domain};
use crate::partition_values;
use crate::text::Settings;

/// Of one key, and of all keys together once each has been narrowed. Athena has the same limit.
const MAX_PARTITIONS: usize = 1_000_000;
pub(crate) const TEMPLATE: &str = "storage.location.template";

#[derive(Debug)]
pub(crate) struct Projection {
    keys: Fields,
    domains: Vec<Domain>,
    /// Pieces of text, each with the key whose value follows it. Without it, folders are `key=value`.
    template: Option<Vec<(String, Option<usize>)>>,
}

impl Projection {
    pub(crate) fn of(record: &TableRecord, keys: &Fields) -> Result<Option<Self>> {
        if keys.is_empty() || !record.parameter_is("projection.enabled", "true") {
            return Ok(None);
        }
        let domain = |key: &FieldRef| {
            let property = |name: &str| record.parameter(name);
            Domain::of(key, Settings(&property)).context(|| cannot_project(key))
        };
        let template = record.parameter(TEMPLATE).map(|text| template(text, keys));
        Ok(Some(Self {
            keys: keys.clone(),
            domains: keys.iter().map(domain).collect::<Result<_>>()?,
            template: (template.transpose()).context(|| format!("cannot use its {TEMPLATE}"))?,
        }))
    }

    /// The values and the folder of each partition that a query may want.
    pub(crate) fn partitions(
        &self,
        table: &Location,
        request: Option<&ScanRequest<'_>>,
    ) -> Result<Vec<(Vec<String>, Location)>> {
        let mut choices = Vec::new();
        for (position, (key, domain)) in self.keys.iter().zip(&self.domains).enumerate() {
            let filters = request.map_or(&[][..], |request| request.filters);
            let of_key = domain.choices(key, filters);
            let mut of_key = of_key.context(|| cannot_project(key))?;
            if let Some(request) = request {
                self.narrow(&mut of_key, position, request.partition_filter)?;
            }
            choices.push(of_key);
        }
        let count =
            (choices.iter()).fold(1, |count: usize, of_key| count.saturating_mul(of_key.len()));
        if count > MAX_PARTITIONS {
            return Err(too_many());
        }

        let combination = |mut number: usize| {
            let mut chosen = Vec::from_iter(choices.iter().rev().map(|of_key| {
                let choice = &of_key[number % of_key.len()];
                number /= of_key.len();
                choice
            }));
            chosen.reverse();
            let values = Vec::from_iter(chosen.iter().map(|choice| choice.value.clone()));
            Ok((values, self.folder(table, &chosen)?))
        };
        let mut partitions = (0..count).map(combination).collect::<Result<Vec<_>>>()?;
        if let Some(request) = request {
            let values = Vec::from_iter(partitions.iter().map(|(values, _)| values.as_slice()));
            let columns = partition_values::typed(&self.keys, &values, |_, _| {})?;
            let verdicts = request.partition_filter.matches(count, &columns);
            retain_passing(&mut partitions, verdicts);
        }
        Ok(partitions)
    }

    /// Keeps the values of one key that pass the conditions on that key alone.
    fn narrow(
        &self,
        choices: &mut Vec<Choice>,
        position: usize,
        filter: &ValueFilter,
    ) -> Result<()> {
        let values = Vec::from_iter(choices.iter().map(|choice| slice::from_ref(&choice.value)));
        let key = Fields::from(&self.keys[position..=position]);
        let nulls = |key: &FieldRef| new_null_array(key.data_type(), values.len());
        let mut columns = Vec::from_iter(self.keys.iter().map(nulls));
        columns[position] = partition_values::typed(&key, &values, |_, _| {})?.remove(0);
        let verdicts = filter.only_on(position).matches(values.len(), &columns);
        retain_passing(choices, verdicts);
        Ok(())
    }

    fn folder(&self, table: &Location, chosen: &[&Choice]) -> Result<Location> {
        let Some(template) = &self.template else {
            let keys = self.keys.iter().map(|key| key.name().to_lowercase());
            let values = chosen.iter().map(|choice| &choice.in_path);
            return table.join(&partition_name(keys.zip(values)));
        };
        let pieces = template
            .iter()
            .flat_map(|(text, key)| [text.as_str(), key.map_or("", |key| &chosen[key].in_path)]);
        Location::parse(&String::from_iter(pieces))
    }
}

/// On an error all stay: the shared scan applies the filter again, and reports it.
fn retain_passing<T>(items: &mut Vec<T>, verdicts: Result<Vec<bool>>) {
    let mut verdicts = verdicts.unwrap_or_default().into_iter();
    items.retain(|_| verdicts.next().unwrap_or(true));
}

fn template(mut text: &str, keys: &Fields) -> Result<Vec<(String, Option<usize>)>> {
    let mut pieces = Vec::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((name, after)) = rest.split_once('}')
    {
        let is_named = |key: &FieldRef| key.name().eq_ignore_ascii_case(name);
        let unknown = || Error::invalid(format!("`{name}` is not a partition column"));
        let key = keys.iter().position(is_named).ok_or_else(unknown)?;
        pieces.push((before.to_owned(), Some(key)));
        text = after;
    }
    pieces.push((text.to_owned(), None));
    // Several partitions would share a folder, and its rows would be repeated.
    for (position, key) in keys.iter().enumerate() {
        if pieces.iter().all(|(_, used)| *used != Some(position)) {
            return Err(Error::invalid(format!("it lacks ${{{}}}", key.name())));
        }
    }
    Ok(pieces)
}

fn cannot_project(key: &FieldRef) -> String {
    format!("cannot project partition column `{}`", key.name())
}

fn too_many() -> Error {
    let message = format!("the projection gives more than {MAX_PARTITIONS} partitions");
    Error::new(ErrorKind::LimitExceeded, message)
        .with_help("narrow the query by its partition columns, or the projection's ranges")
}
