//! The tables of a FROM clause.

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, ObjectName, TableAlias, TableFactor,
};
use lakelet_core::operators::lengths;
use lakelet_core::types::{self, TextLimit};
use lakelet_core::{Error, Result, scan};

use super::scope::table_reference;
use super::select::Block;
use super::{Named, Planner, Relation, Scope, Table, Value, refusal, refuse_if};

impl Planner<'_> {
    #[recursive::recursive]
    pub(super) fn table_factor(&mut self, factor: &TableFactor) -> Result<Relation> {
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
                refuse_if(sample.is_some(), "TABLESAMPLE")?;
                refuse_if(has_hints, "a table hint")?;
                refuse_if(version.is_some(), "this form of time travel")?;
                refuse_if(*with_ordinality, "WITH ORDINALITY")?;
                refuse_if(!partitions.is_empty(), "PARTITION after a table's name")?;
                refuse_if(json_path.is_some(), "a path after a table's name")?;
                refuse_if(has_settings, "SETTINGS")?;
                match args {
                    Some(call) => (self.table_function(name, &call.args)?, alias),
                    None => (self.table(name)?, alias),
                }
            }
            TableFactor::Derived {
                lateral: _,
                subquery,
                alias,
                sample,
            } => {
                refuse_if(sample.is_some(), "TABLESAMPLE")?;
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
            } => {
                refuse_if(*with_ordinality, "WITH ORDINALITY")?;
                (self.table_function(name, args)?, alias)
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset,
                with_offset_alias: _,
                with_ordinality,
            } => {
                refuse_if(*with_ordinality, "WITH ORDINALITY")?;
                refuse_if(*with_offset, "WITH OFFSET")?;
                (self.unnested(array_exprs.iter())?, alias)
            }
            TableFactor::Pivot { .. } => return Err(refusal("PIVOT")),
            TableFactor::Unpivot { .. } => return Err(refusal("UNPIVOT")),
            TableFactor::MatchRecognize { .. } => return Err(refusal("MATCH_RECOGNIZE")),
            other => return Err(refusal(format!("`{other}` as a table"))),
        };
        self.aliased(rows, alias.as_ref())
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
        let columns = plan.schema().iter().enumerate().map(|(position, column)| {
            let stored = Value::new(column.into(), column.1.data_type().clone());
            let value = in_declared_length(stored, &table.declared[position]);
            let table = Some(name.clone());
            Ok(Named {
                table,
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

    fn table_function(&mut self, name: &ObjectName, arguments: &[FunctionArg]) -> Result<Relation> {
        let name = name.to_string();
        let arguments = arguments.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
            other => Err(refusal(format!(
                "the argument `{other}` of a table function"
            ))),
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        if name == "unnest" {
            return self.unnested(arguments.into_iter());
        }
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
    fn unnested<'e>(&mut self, arrays: impl Iterator<Item = &'e ast::Expr>) -> Result<Relation> {
        let mut items = Vec::new();
        for array in arrays {
            let array = self.expr(array, &Scope::default())?;
            self.around
                .dialect
                .map_or(Ok(()), |dialect| dialect.check_unnest(&array))?;
            items.extend(super::select_list::unnested(array, "unnest")?);
        }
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
