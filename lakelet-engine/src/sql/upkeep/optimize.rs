//! OPTIMIZE: rewrites a few partitions at a time, and commits each such batch.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::Expr;
use futures::FutureExt;
use lakelet_core::format::Table;
use lakelet_core::format::upkeep::{Inventory, RowOrder, SortKey, StoredFile};
use lakelet_core::retry::Retries;
use lakelet_core::scan::SharedScan;
use lakelet_core::write::{
    Commit, Operation, ReadSet, RowEdits, StagedFiles, TargetRows, Transaction, WriteMode,
};
use lakelet_core::{Error, ErrorKind, Result};
use tokio::sync::oneshot;

use super::report::Counts;
use super::{open_to_change, upkeep_of};
use crate::catalog::TableName;
use crate::scope::Scope;
use crate::sql::change::condition;
use crate::sql::counted;
use crate::sql::insert::position;
use crate::sql::query::Query;
use crate::sql::sources::Target;
use crate::write::{CompactedRows, MAX_INTERLEAVED, insertion, transact};

pub(super) const HEADINGS: &[&str] = &[
    "partitions",
    "files_removed",
    "bytes_removed",
    "files_added",
    "bytes_added",
];

/// A batch ends with the partition that takes it to so many times the size of a file, or to so many files.
const BATCH_SIZES: u64 = 2;
const BATCH_FILES: u64 = 10_000;
/// A partition is left for the next run once other writers have changed it under so many rewrites.
const MOST_LOSSES: usize = 5;

#[derive(Debug)]
pub(super) struct Optimize {
    pub(super) filter: Option<Query>,
    pub(super) order: Option<Order>,
    pub(super) is_dry_run: bool,
}

/// As it was typed.
#[derive(Debug)]
pub(super) enum Order {
    Sorted(Vec<(String, SortOptions)>),
    Interleaved(Vec<String>),
}

/// What there is to do on one version.
struct Plan {
    transaction: Box<dyn Transaction>,
    table: Arc<dyn TableProvider>,
    rewrites: Vec<Rewrite>,
    order: Option<RowOrder>,
    target_size: u64,
    label: String,
    is_untidy: bool,
}

/// The files to rewrite in one partition.
struct Rewrite {
    partition: String,
    files: Vec<StoredFile>,
    is_outdated: bool,
}

#[derive(Clone, Copy, Default)]
struct Extent {
    files: u64,
    bytes: u64,
}

impl Extent {
    fn of<'a>(rewrites: impl IntoIterator<Item = &'a Rewrite>) -> Self {
        let parts = rewrites
            .into_iter()
            .flat_map(|rewrite| &rewrite.files)
            .flat_map(|file| &file.parts);
        Self::of_sizes(parts.map(|(_, size)| *size))
    }

    fn of_sizes(sizes: impl Iterator<Item = u64>) -> Self {
        sizes.fold(Self::default(), |all, bytes| {
            all.and(Self { files: 1, bytes })
        })
    }

    fn and(self, more: Self) -> Self {
        Self {
            files: self.files + more.files,
            bytes: self.bytes.saturating_add(more.bytes),
        }
    }
}

/// How far a statement has come.
#[derive(Default)]
struct Run {
    /// Rewritten or given up.
    passed: HashSet<String>,
    partitions: u64,
    removed: Extent,
    added: Extent,
    /// Since the last commit.
    losses: usize,
}

impl Optimize {
    pub(super) async fn run(&self, table: &TableName, scope: &Scope) -> Result<Counts> {
        let mut run = Run::default();
        let mut retries = Retries::default();
        loop {
            let mut plan = self.plan(table, &run.passed, scope).await?;
            let left = Extent::of(&plan.rewrites);
            if self.is_dry_run {
                return Ok(vec![plan.rewrites.len() as u64, left.files, left.bytes]);
            }
            if plan.rewrites.is_empty() && (!plan.is_untidy || !run.passed.is_empty()) {
                break;
            }
            // After a loss, one partition alone, so that a busy one does not hold the others up.
            let length = if run.losses > 0 {
                plan.rewrites.len().min(1)
            } else {
                plan.batch_length()
            };
            let is_last = length == plan.rewrites.len()
                && plan.rewrites.iter().all(|rewrite| !rewrite.is_outdated);
            plan.rewrites.truncate(length);
            let partitions = Vec::from_iter(
                plan.rewrites
                    .iter()
                    .map(|rewrite| rewrite.partition.clone()),
            );
            let removed = Extent::of(&plan.rewrites);
            let share = |bytes: u64| bytes as f64 / run.removed.and(left).bytes.max(1) as f64;
            scope.progress.begin_step(
                format!("optimizing {table}"),
                share(run.removed.bytes)..share(run.removed.and(removed).bytes),
            );

            match plan.commit(scope).await {
                Ok(added) => {
                    run.partitions += partitions.len() as u64;
                    run.removed = run.removed.and(removed);
                    run.added = run.added.and(added);
                }
                Err(error) if error.kind() != ErrorKind::Conflict => return Err(run.explain(error)),
                Err(_) if run.losses < MOST_LOSSES => {
                    run.losses += 1;
                    let _ = retries.pause().await;
                    continue;
                }
                Err(error) => scope.notices.push(format!(
                    "a partition of {table} is left as it is: {}",
                    error.summary()
                )),
            }
            run.losses = 0;
            run.passed.extend(partitions);
            if is_last {
                break;
            }
        }
        Ok(vec![
            run.partitions,
            run.removed.files,
            run.removed.bytes,
            run.added.files,
            run.added.bytes,
        ])
    }

    async fn plan(
        &self,
        name: &TableName,
        passed: &HashSet<String>,
        scope: &Scope,
    ) -> Result<Plan> {
        let opened = open_to_change(name, scope).await?;
        let transaction = opened.transaction().await?;
        transaction.capabilities().require(Operation::Optimize)?;
        let mut inventory = upkeep_of(opened.as_ref())?.inventory().await?;
        let table = opened.provider(None).await?;
        if let Some(filter) = &self.filter {
            let condition = condition_of(filter, name, opened, scope).await?;
            narrow(&mut inventory, &table, &condition, scope).await?;
        }
        let order = match (&self.order, inventory.fixed_order) {
            (Some(_), Some(reason)) => {
                return Err(Error::unsupported(reason).with_help("leave the order out"));
            }
            (Some(order), None) => Some(order.resolve(&table.schema())?),
            (None, _) => None,
        };

        let target_size = target_size(&inventory, scope);
        let label = label(self.order.as_ref(), target_size);
        let open = inventory
            .partitions
            .iter()
            .filter(|partition| !passed.contains(&partition.id));
        let rewrites = open.map(|partition| Rewrite {
            partition: partition.id.clone(),
            files: partition
                .worth_rewriting(target_size, &label, order.is_some())
                .into_iter()
                .cloned()
                .collect(),
            is_outdated: partition.is_outdated,
        });
        let mut rewrites = Vec::from_iter(rewrites.filter(|rewrite| !rewrite.files.is_empty()));
        // Those first whose rows join other partitions.
        rewrites.sort_by_key(|rewrite| !rewrite.is_outdated);
        let order = order.or(inventory.order);
        Ok(Plan {
            transaction,
            table,
            rewrites,
            order,
            target_size,
            label,
            is_untidy: inventory.is_untidy,
        })
    }
}

impl Run {
    fn explain(&self, error: Error) -> Error {
        match self.partitions {
            0 => error,
            done => error.context(format!(
                "it stopped after {}, whose new files stay",
                counted(done, "partition")
            )),
        }
    }
}

impl Plan {
    fn batch_length(&self) -> usize {
        let mut batch = Extent::default();
        let fits = |rewrite: &&Rewrite| {
            let has_room =
                batch.files < BATCH_FILES && batch.bytes / BATCH_SIZES < self.target_size;
            batch = batch.and(Extent::of([*rewrite]));
            has_room && rewrite.is_outdated == self.rewrites[0].is_outdated
        };
        self.rewrites.iter().take_while(fits).count()
    }

    /// Returns what it has added.
    async fn commit(self, scope: &Scope) -> Result<Extent> {
        let changes = self.transaction.row_changes(Operation::Optimize)?;
        let files_of =
            |rewrite: Rewrite| Vec::from_iter(rewrite.files.into_iter().map(|stored| stored.file));
        let partitions = Vec::from_iter(self.rewrites.into_iter().map(files_of));
        let mut edits = RowEdits::default();
        edits.dropped = partitions.iter().flatten().cloned().map(Arc::new).collect();
        let target = TargetRows::new(&self.table, &changes)?;
        let rows = CompactedRows::new(
            target,
            self.transaction.schema(),
            partitions,
            self.order,
            scope,
        );

        let (report, added) = oneshot::channel();
        let stage = |staged: StagedFiles| {
            let mut insertion = insertion(Arc::new(rows), staged, scope);
            insertion.mode = WriteMode::ChangeRows(Operation::Optimize);
            insertion.layout = changes.lineage.map(|lineage| lineage.layout);
            insertion.rewritten.clone_from(&edits.dropped);
            insertion.limits.file_bytes = self.target_size.try_into().unwrap_or(usize::MAX);
            insertion.limits.label = self.label;
            async move {
                let commit =
                    Commit::stage_changes(self.transaction, insertion, async { Ok(edits) }).await?;
                let _ = report.send(Extent::of_sizes(
                    commit.change().added.iter().map(|file| file.size),
                ));
                Ok(async { commit.run().await.map(drop) }.boxed())
            }
        };
        transact(scope, stage, async {}).await?;
        added.await.map_err(Error::internal)
    }
}

impl Order {
    fn resolve(&self, table: &Schema) -> Result<RowOrder> {
        let column = |name: &String| {
            let column = position(table, name)?;
            if table.field(column).data_type().is_nested() {
                return Err(Error::invalid(format!(
                    "column `{name}` is nested, and gives no order"
                )));
            }
            Ok(column)
        };
        let key = |(name, options): &(String, SortOptions)| {
            Ok(SortKey {
                column: column(name)?,
                derived: None,
                options: *options,
            })
        };
        match self {
            Self::Sorted(keys) => keys
                .iter()
                .map(key)
                .collect::<Result<_>>()
                .map(RowOrder::Sorted),
            Self::Interleaved(names) if names.len() > MAX_INTERLEAVED => Err(Error::new(
                ErrorKind::LimitExceeded,
                format!("ZORDER BY takes at most {MAX_INTERLEAVED} columns"),
            )),
            Self::Interleaved(names) => names
                .iter()
                .map(column)
                .collect::<Result<_>>()
                .map(RowOrder::Interleaved),
        }
    }
}

pub(super) fn target_size(inventory: &Inventory, scope: &Scope) -> u64 {
    inventory
        .target_size
        .unwrap_or(scope.settings.target_file_size() as u64)
        .max(1)
}

/// Goes into the name of each new file. It must not change between releases, or each would rewrite them again.
pub(super) fn label(order: Option<&Order>, target_size: u64) -> String {
    let key = |(name, options): &(String, SortOptions)| {
        format!("{name} {} {}", options.descending, options.nulls_first)
    };
    let order = match order {
        None => String::new(),
        Some(Order::Sorted(keys)) => Vec::from_iter(keys.iter().map(key)).join(","),
        Some(Order::Interleaved(names)) => format!("z {}", names.join(",")),
    };
    format!(
        "_opt{:08x}",
        crc32fast::hash(format!("{target_size} {order}").to_lowercase().as_bytes())
    )
}

async fn condition_of(
    filter: &Query,
    name: &TableName,
    opened: Arc<dyn Table>,
    scope: &Scope,
) -> Result<Expr> {
    let plan = filter
        .clone()
        .plan_for(Some(Target::new(name, opened, ReadSet::default())), scope)
        .await?;
    condition::of(&scope.datafusion.optimize(&plan)?).ok_or_else(|| {
        Error::unsupported("its WHERE takes only a plain condition, without subqueries")
    })
}

/// Keeps the partitions that may have a row which meets the condition.
async fn narrow(
    inventory: &mut Inventory,
    table: &Arc<dyn TableProvider>,
    condition: &Expr,
    scope: &Scope,
) -> Result<()> {
    let schema = table.schema();
    for used in condition.column_refs() {
        if !inventory
            .partition_sources
            .contains(&position(&schema, &used.name)?)
        {
            return Err(Error::invalid(format!(
                "`{}` is not a partition column, and OPTIMIZE takes whole partitions",
                used.name
            )));
        }
    }
    let scan = table
        .downcast_ref::<SharedScan>()
        .ok_or_else(|| Error::internal("its files are not known"))?;
    let matching = scan.locate(condition, &scope.datafusion).await?;
    inventory.partitions.retain(|partition| {
        partition
            .files
            .iter()
            .any(|stored| matching.contains(&stored.file.location))
    });
    Ok(())
}
