//! The tables of a FROM clause.

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::ScalarValue;
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::functions::expr_fn::random;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, ObjectName, TableAlias, TableFactor,
};
use datafusion::sql::sqlparser::ast::{
    PivotValueSource, TableSample, TableSampleKind, TableSampleUnit,
};
use lakelet_core::operators::lengths;
use lakelet_core::types::{self, TextLimit};
use lakelet_core::{Error, Result, scan};

use super::query::Tail;
use super::scope::table_reference;
use super::select::Block;
use super::steps::filter;
use super::{Named, Planner, Relation, Scope, Table, Value, refusal, refuse_if};

impl Planner<'_> {
    #[recursive::recursive]
    pub(super) fn table_factor(&mut self, factor: &TableFactor) -> Result<Relation> {
        let mut sampled = None;
        let (rows, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                let has_hints = !with_hints.is_empty() || !index_hints.is_empty();
                let has_settings = args.as_ref().is_some_and(|call| call.settings.is_some());
                sampled = sample.as_ref();
                refuse_if(has_hints, "a table hint")?;
                refuse_if(version.is_some(), "this form of time travel")?;
                refuse_if(*with_ordinality && args.is_none(), "WITH ORDINALITY")?;
                refuse_if(!partitions.is_empty(), "PARTITION after a table's name")?;
                refuse_if(json_path.is_some(), "a path after a table's name")?;
                refuse_if(has_settings, "SETTINGS")?;
                match args {
                    Some(call) => (
                        self.table_function(name, &call.args, *with_ordinality)?,
                        alias,
                    ),
                    None => (self.table(name)?, alias),
                }
            }
            TableFactor::Derived {
                lateral: _,
                subquery,
                alias,
                sample,
            } => {
                sampled = sample.as_ref();
                (self.query(subquery)?, alias)
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => (self.from(std::slice::from_ref(table_with_joins))?, alias),
            TableFactor::Function {
                lateral: _,
                name,
                args,
                with_ordinality,
                alias,
            } => (self.table_function(name, args, *with_ordinality)?, alias),
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset,
                with_offset_alias: _,
                with_ordinality,
            } => {
                refuse_if(*with_offset, "WITH OFFSET")?;
                (
                    self.unnested(array_exprs.iter().collect(), *with_ordinality)?,
                    alias,
                )
            }
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source: PivotValueSource::List(values),
                default_on_null: None,
                alias,
            } if let [key] = value_column.as_slice() => {
                let rows = self.table_factor(table)?;
                (self.pivot(rows, aggregate_functions, key, values)?, alias)
            }
            TableFactor::Pivot { .. } => {
                return Err(refusal(
                    "PIVOT other than by one column and a list of values",
                ));
            }
            TableFactor::Unpivot { .. } => return Err(refusal("UNPIVOT")),
            TableFactor::MatchRecognize { .. } => return Err(refusal("MATCH_RECOGNIZE")),
            other => return Err(refusal(format!("`{other}` as a table"))),
        };
        let rows = match sampled {
            Some(
                TableSampleKind::BeforeTableAlias(sample)
                | TableSampleKind::AfterTableAlias(sample),
            ) => self.sample(rows, sample)?,
            None => rows,
        };
        self.aliased(rows, alias.as_ref())
    }

    /// Each row is kept by chance. A number of rows takes any so many, as in Spark.
    fn sample(&mut self, mut rows: Relation, sample: &TableSample) -> Result<Relation> {
        let TableSample {
            modifier: _,
            name,
            quantity: Some(size),
            seed: None,
            bucket: None,
            offset: None,
        } = sample
        else {
            return Err(refusal("TABLESAMPLE with a seed or a bucket"));
        };
        if size.unit == Some(TableSampleUnit::Rows) {
            rows.plan = self.limited(
                rows.plan,
                Tail {
                    limit: Some(&size.value),
                    ..Tail::default()
                },
            )?;
            return Ok(rows);
        }
        let share = self.expr(&size.value, &Scope::default())?;
        match self.constant(&self.convert(share, &DataType::Float64)?) {
            Some(ScalarValue::Float64(Some(percent @ 0.0..=100.0)))
                if name.is_some() || size.unit.is_some() =>
            {
                rows.plan = filter(rows.plan, Some(random().lt(lit(percent / 100.0))))?;
                Ok(rows)
            }
            _ => Err(Error::invalid(
                "TABLESAMPLE takes (n ROWS), or (n PERCENT) from 0 to 100",
            )),
        }
    }

    pub(super) fn aliased(
        &self,
        mut rows: Relation,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let Some(TableAlias {
            explicit: _,
            name,
            columns,
            at,
        }) = alias
        else {
            return Ok(rows);
        };
        refuse_if(at.is_some(), "AT after an alias")?;
        let has_type = columns.iter().any(|column| column.data_type.is_some());
        refuse_if(has_type, "a type in an alias")?;
        let hidden = Vec::from_iter(
            rows.columns
                .iter()
                .filter(|column| column.is_hidden)
                .cloned(),
        );
        rows.columns = rows.visible();
        if columns.len() > rows.columns.len() {
            let given = columns.len();
            let known = rows.columns.len();
            return Err(Error::invalid(format!(
                "`{name}` names {given} columns, and its table has {known}"
            )));
        }
        for (column, renamed) in rows.columns.iter_mut().zip(columns) {
            column.relabel(self.spelling(&renamed.name));
        }
        rows.columns.extend(hidden);
        for column in &mut rows.columns {
            column.table = table_reference([name]);
        }
        Ok(rows)
    }

    fn table(&mut self, name: &ObjectName) -> Result<Relation> {
        let missing = || Error::not_found(format!("table {name} does not exist"));
        let reference = table_reference(name.0.iter().filter_map(|part| part.as_ident()))
            .ok_or_else(missing)?;
        if let Some(rows) = self.with_query(&reference)? {
            return Ok(rows);
        }
        let table = self.around.tables.get(&reference).ok_or_else(missing)?;
        self.scan(table, reference)
    }

    pub(super) fn scan(&self, table: &Table, name: TableReference) -> Result<Relation> {
        let source = provider_as_source(table.provider.clone());
        let plan = LogicalPlanBuilder::scan(name.clone(), source, None)?.build()?;
        let table_hides =
            |position: usize| table.hides_last && position + 1 == table.declared.len();
        let columns = plan.schema().iter().enumerate().map(|(position, column)| {
            let stored = Value::new(column.into(), column.1.data_type().clone());
            let value = in_declared_length(stored, &table.declared[position]);
            let table = Some(name.clone());
            Ok(Named {
                table,
                is_hidden: table_hides(position),
                ..Named::new(column.1.name(), self.as_read(value)?)
            })
        });
        let columns = columns.collect::<Result<_>>()?;
        Relation::computing(plan, columns)
    }

    /// An instant is read in the session's zone. A dialect has its own rules for that.
    pub(super) fn as_read(&self, value: Value) -> Result<Value> {
        let mut change = |field: Field| match field.data_type().clone() {
            DataType::Timestamp(unit, Some(_)) if self.around.dialect.is_none() => {
                field.with_data_type(DataType::Timestamp(unit, Some(self.zone().into())))
            }
            DataType::Dictionary(_, plain) => field.with_data_type(*plain),
            _ => field,
        };
        let read = types::rewrite(&value.field(), &mut change);
        self.convert(value, read.data_type())
    }

    fn table_function(
        &mut self,
        name: &ObjectName,
        arguments: &[FunctionArg],
        is_numbered: bool,
    ) -> Result<Relation> {
        let name = name.to_string();
        let arguments = arguments.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
            other => Err(refusal(format!(
                "the argument `{other}` of a table function"
            ))),
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        if name == "unnest" {
            return self.unnested(arguments, is_numbered);
        }
        if self.is_generator(&name) {
            return self.generated_table(&name, arguments, is_numbered);
        }
        refuse_if(is_numbered, "WITH ORDINALITY")?;
        let state = self.around.state;
        let mut constants = Vec::new();
        let function = state.table_functions().get(&name).ok_or_else(|| {
            Error::invalid(format!("table function `{name}` does not exist"))
                .suggesting(&name, state.table_functions().keys())
        })?;
        for argument in arguments {
            let value = self.expr(argument, &Scope::default())?;
            let constant = self.constant(&value).ok_or_else(|| {
                Error::invalid(format!("`{name}` needs constants, and {argument} is none"))
            })?;
            constants.push(Expr::Literal(constant, None));
        }
        let provider =
            function.create_table_provider_with_args(TableFunctionArgs::new(&constants, state))?;
        self.scan(&Table::of(provider), TableReference::bare(name))
    }

    /// Several arrays go side by side.
    fn unnested(&mut self, arrays: Vec<&ast::Expr>, is_numbered: bool) -> Result<Relation> {
        let values = self.exprs(arrays, &Scope::default())?;
        let has_map = values.iter().any(|value| value.kind() == types::Kind::Map);
        let items = if self.around.dialect.is_some() || is_numbered || has_map {
            self.generated("unnest", &values, is_numbered)?
        } else {
            let each = values
                .into_iter()
                .map(|value| super::select_list::unnested(value, "unnest"));
            each.collect::<Result<Vec<_>>>()?.concat()
        };
        self.select_over(Relation::one_row(), items, Block::default())
    }
}

fn in_declared_length(mut value: Value, column: &Field) -> Value {
    value.is_padded = column.metadata().contains_key(scan::PADDED);
    let Some(limit) = TextLimit::of(column) else {
        return value;
    };
    if column.metadata().contains_key(scan::CUT) {
        value.expr = lengths::CUT.call([value.expr, lit(limit.length)]);
    }
    if value.is_padded {
        value.expr = lengths::PAD.call([value.expr, lit(limit.length)]);
    }
    value
}
