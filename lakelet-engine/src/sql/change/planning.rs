//! Plans a statement against the version of its table that it is to change.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use lakelet_core::context::Settings;
use lakelet_core::write::{Operation, ReadSet, Removal, RowChanges, TargetRows, Transaction};
use lakelet_core::{Error, Result};
use lakelet_dialects::planner::{self, ChangeClause, ChangeQuery, Pairing, Table};

use super::settings::{self, Setting};
use super::{Change, condition};
use crate::catalog::TableName;
use crate::scope::Scope;
use crate::sql::create::record_to_change;
use crate::sql::insert::{position, read_set_of};
use crate::sql::query::check_names;
use crate::sql::sources::{Sources, Target, transaction_on};
use crate::write::{Assignment, AssignmentCast, ChangePlan, Effect};

pub(super) struct Planned {
    pub(super) transaction: Box<dyn Transaction>,
    pub(super) operation: Operation,
    pub(super) read: ReadSet,
    pub(super) plan: ChangePlan,
}

impl Change {
    pub(super) async fn plan(&self, table: &TableName, scope: &Scope) -> Result<Planned> {
        table.schema.catalog.writable()?;
        let own_scope = Scope {
            settings: Arc::new(Settings::for_changing_rows(&scope.settings)),
            ..scope.clone()
        };
        let record = record_to_change(table, scope).await?;
        let opened = table.open_record(record.clone(), &own_scope).await?;
        let transaction = transaction_on(table, &record, opened.as_ref()).await?;
        self.require_clauses(transaction.as_ref())?;
        let changes = transaction.row_changes(self.syntax.operation)?;
        let read = read_set_of(table, &own_scope);
        let target = TargetRows::new(&read.watching(opened.provider(None).await?), &changes)?;

        let schema = transaction.schema();
        check_names(&schema)?;
        let rules = transaction.rules();
        let own_name = self
            .syntax
            .alias
            .as_ref()
            .map(|alias| &alias.name.value)
            .unwrap_or(&table.name);
        let settings = self
            .syntax
            .clauses
            .iter()
            .map(|clause| settings::of(clause, &schema, own_name, &rules));
        let settings = settings.collect::<Result<Vec<_>>>()?;
        let width = schema.fields().len();
        let needs_old_rows = self.needs_old_rows(&changes);
        let is_kept = |column: &usize| {
            *column >= width || needs_old_rows || self.updates_keep(&settings, *column)
        };
        let kept = Vec::from_iter((0..target.provider().schema().fields().len()).filter(is_kept));

        let sources = Sources::sharing(scope, Some(Target::new(table, opened, read.clone())));
        let query = self.query(&target, &settings, &kept, &sources).await?;
        let operation = self.operation(&query, &target, scope)?;
        transaction.capabilities().require(operation)?;

        // The number of the clause comes before the kept columns.
        let old = |column: usize| kept.binary_search(&column).ok().map(|place| place + 1);
        let cast = AssignmentCast::new(scope);
        let as_they_are = |columns: Vec<usize>| {
            Assignment::as_they_are(Arc::clone(&schema), columns.into_iter(), cast.clone())
        };
        let mut effects = Vec::new();
        for ((clause, settings), values) in
            self.syntax.clauses.iter().zip(&settings).zip(&query.values)
        {
            let inserts = clause.pairing == Pairing::SourceOnly;
            let given = settings::given(
                settings,
                values,
                (0..width).map(|column| old(column).filter(|_| !inserts)),
            );
            let fields = query.plan.schema().fields();
            let assignment =
                || Assignment::new(transaction.as_ref(), given, fields, cast.clone(), scope);
            effects.push(match clause.values {
                None => Effect::Delete,
                Some(_) if inserts => Effect::Insert(assignment()?),
                Some(_) => Effect::Update(assignment()?),
            });
        }
        let drops_files = operation == Operation::Truncate && changes.removal == Removal::ByKey;
        let plan = ChangePlan {
            query: query.plan,
            effects,
            target,
            changes,
            hidden: kept
                .iter()
                .filter(|column| **column >= width)
                .flat_map(|column| old(*column))
                .collect(),
            before: (needs_old_rows && !drops_files)
                .then(|| as_they_are((0..width).flat_map(old).collect())),
            copy: as_they_are((0..width).collect()),
        };
        Ok(Planned {
            transaction,
            operation,
            read,
            plan,
        })
    }

    /// What a DELETE needs is known only from its plan.
    fn require_clauses(&self, transaction: &dyn Transaction) -> Result<()> {
        let schema: &Schema = &transaction.schema();
        for key in &self.syntax.partition_keys {
            if !transaction
                .partition_columns()
                .contains(&position(schema, key)?)
            {
                return Err(Error::invalid(format!("`{key}` is not a partition column"))
                    .with_help("use DELETE"));
            }
        }
        if matches!(
            self.syntax.operation,
            Operation::Delete | Operation::Truncate
        ) {
            return Ok(());
        }
        let capabilities = transaction.capabilities();
        capabilities.require(self.syntax.operation)?;
        self.syntax.clauses.iter().try_for_each(|clause| {
            capabilities.require(match (clause.pairing, &clause.values) {
                (Pairing::SourceOnly, _) => Operation::Append,
                (_, Some(_)) => Operation::Update,
                (_, None) => Operation::Delete,
            })
        })
    }

    fn needs_old_rows(&self, changes: &RowChanges) -> bool {
        let removes = self
            .syntax
            .clauses
            .iter()
            .any(|clause| clause.pairing != Pairing::SourceOnly);
        removes && (changes.removal == Removal::ByKey || changes.feed.is_some())
    }

    fn updates_keep(&self, settings: &[Vec<Setting<'_>>], column: usize) -> bool {
        self.syntax
            .clauses
            .iter()
            .zip(settings)
            .any(|(clause, settings)| {
                clause.pairing != Pairing::SourceOnly
                    && clause.values.is_some()
                    && settings::keep(settings, column)
            })
    }

    async fn query(
        &self,
        target: &TargetRows,
        settings: &[Vec<Setting<'_>>],
        kept: &[usize],
        sources: &Sources<'_>,
    ) -> Result<ChangeQuery> {
        let tables = self.parts.tables(sources).await?;
        let clauses = self
            .syntax
            .clauses
            .iter()
            .zip(settings)
            .map(|(clause, settings)| ChangeClause {
                pairing: clause.pairing,
                condition: clause.condition.as_ref(),
                values: settings.iter().flat_map(|setting| setting.value).collect(),
            });
        let change = planner::Change {
            target: Table::of(target.provider()),
            name: &self.syntax.name,
            alias: self.syntax.alias.as_ref(),
            source: &self.syntax.source,
            condition: self.syntax.condition.as_ref(),
            clauses: clauses.collect(),
            kept,
        };
        let language = sources.scope.language(sources.scope.dialect());
        self.parts
            .surroundings(&tables, &language, sources.scope)
            .plan_change(&change)
    }

    /// A DELETE that names whole partitions is a TRUNCATE of them.
    fn operation(
        &self,
        query: &ChangeQuery,
        target: &TargetRows,
        scope: &Scope,
    ) -> Result<Operation> {
        if !matches!(
            self.syntax.operation,
            Operation::Delete | Operation::Truncate
        ) {
            return Ok(self.syntax.operation);
        }
        // With other tables, the one scan that is left of the plan need not be the target's.
        if !self.syntax.source.is_empty() || self.parts.names_tables() {
            return Ok(Operation::Delete);
        }
        match condition::of(&scope.datafusion.optimize(&query.plan)?) {
            Some(condition) if target.delete_where(&condition, &scope.datafusion)? => {
                Ok(Operation::Truncate)
            }
            _ => Ok(Operation::Delete),
        }
    }
}
