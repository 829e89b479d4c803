//! The items of a select list: their names, `*`, and `unnest`.

use datafusion::arrow::array::StringArray;
use datafusion::arrow::compute::ilike;
use datafusion::common::{Column, UnnestOptions};
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::{Expr, LogicalPlan, ident};
use datafusion::sql::sqlparser::ast::{
    self, ExcludeSelectItem, Ident, RenameSelectItem, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};
use lakelet_core::types::{Kind, children, type_name};
use lakelet_core::{Error, Result};

use super::expressions::{field, only_argument};
use super::scope::table_reference;
use super::steps::{contains, extend, parts, replaced};
use super::{Named, Planner, Relation, Scope, Value, refusal, refuse_if, subqueries};

impl Planner<'_> {
    pub(super) fn select_list(
        &mut self,
        list: &[SelectItem],
        rows: &Relation,
        scope: &Scope,
    ) -> Result<Vec<Named>> {
        let mut items = Vec::new();
        let mut has_generator = false;
        for item in list {
            let generated = match item {
                SelectItem::UnnamedExpr(expr) => self.generated_items(expr, &[], scope)?,
                SelectItem::ExprWithAlias { expr, alias } => {
                    self.generated_items(expr, std::slice::from_ref(alias), scope)?
                }
                SelectItem::ExprWithAliases { expr, aliases } => {
                    self.generated_items(expr, aliases, scope)?
                }
                _ => None,
            };
            // Spark pairs each row of one with each of the other, where here they would go side by side.
            refuse_if(
                generated.is_some() && std::mem::replace(&mut has_generator, true),
                "a second function that gives rows, in one select list,",
            )?;
            items.extend(match item {
                _ if let Some(generated) = generated => generated,
                SelectItem::UnnamedExpr(expr) => self.item(expr, None, scope)?,
                SelectItem::ExprWithAlias { expr, alias } => self.item(expr, Some(alias), scope)?,
                SelectItem::Wildcard(options) => self.wildcard(rows.visible(), options, scope)?,
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) => {
                    let name = idents_of(name);
                    let columns = self.parts_of(&name, rows, scope)?;
                    self.wildcard(columns, options, scope)?
                }
                other => return Err(refusal(format!("`{other}` in a select list"))),
            });
        }
        if items.is_empty() {
            return Err(Error::invalid("the select list has no columns"));
        }
        Ok(items)
    }

    /// Without an alias, a column keeps its name, and anything else is named by its SQL.
    pub(super) fn item(
        &mut self,
        expr: &ast::Expr,
        alias: Option<&Ident>,
        scope: &Scope,
    ) -> Result<Vec<Named>> {
        let spelled = alias.map(|alias| self.spelling(alias));
        let label = || spelled.unwrap_or_else(|| expr.to_string());
        let item = match expr {
            ast::Expr::Nested(inner)
                if let ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_) = **inner =>
            {
                return self.item(inner, alias, scope);
            }
            ast::Expr::Identifier(name) if alias.is_none() => {
                self.column(std::slice::from_ref(name), scope)?
            }
            ast::Expr::CompoundIdentifier(name) if alias.is_none() => self.column(name, scope)?,
            _ if let Some(argument) =
                only_argument(expr, "unnest").filter(|_| self.around.dialect.is_none()) =>
            {
                return unnested(self.expr(argument, scope)?, &label());
            }
            _ => Named::new(label(), self.expr(expr, scope)?),
        };
        Ok(vec![Named {
            is_merged: false,
            is_hidden: false,
            ..item
        }])
    }

    /// The columns of a table, or the fields of a struct.
    fn parts_of(&mut self, name: &[Ident], rows: &Relation, scope: &Scope) -> Result<Vec<Named>> {
        let table = table_reference(name);
        let is_its = |column: &&Named| match (&column.table, &table) {
            (Some(own), Some(wanted)) => own.resolved_eq(wanted) && !column.is_hidden,
            _ => false,
        };
        let mut columns = Vec::from_iter(rows.columns.iter().filter(is_its).cloned());
        for column in &mut columns {
            column.is_merged = false;
        }
        match self.column(name, scope) {
            _ if !columns.is_empty() => Ok(columns),
            Ok(record) if record.value.kind() == Kind::Struct => fields_of(&record.value),
            _ => {
                let name = &name[name.len() - 1].value;
                let message = format!("`{name}` is no table in FROM, and no struct");
                Err(Error::invalid(message).about(name))
            }
        }
    }

    fn wildcard(
        &mut self,
        mut columns: Vec<Named>,
        options: &WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Result<Vec<Named>> {
        let WildcardAdditionalOptions {
            wildcard_token: _,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        refuse_if(opt_alias.is_some(), "an alias for `*`")?;
        let among = Scope::of(&columns);
        let expr_of = |name: &[Ident]| match among.find(name)? {
            Some((column, [])) => Ok((column.name.clone(), column.value.expr.clone())),
            _ => Err(among.missing(name)),
        };
        let is = |column: &Named, (name, expr): &(String, Expr)| {
            column.name == *name && column.value.expr == *expr
        };

        let excluded = match opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excluded = excluded.iter().map(idents_of);
        let excepted = opt_except.iter().flat_map(|except| {
            except
                .additional_elements
                .iter()
                .chain([&except.first_element])
        });
        for name in excluded.chain(excepted.map(|name| vec![name.clone()])) {
            match name.as_slice() {
                [bare] if columns.iter().any(|column| column.name == bare.value) => {
                    columns.retain(|column| column.name != bare.value)
                }
                _ => {
                    let found = expr_of(&name)?;
                    columns.retain(|column| !is(column, &found));
                }
            }
        }
        if let Some(like) = opt_ilike {
            let names = StringArray::from_iter_values(columns.iter().map(|column| &column.name));
            let matches = ilike(&names, &StringArray::new_scalar(&like.pattern))?;
            let mut matches = matches.values().iter();
            columns.retain(|_| matches.next() == Some(true));
        }
        for item in opt_replace.iter().flat_map(|replace| &replace.items) {
            let found = expr_of(std::slice::from_ref(&item.column_name))?;
            let value = self.expr(&item.expr, scope)?;
            for column in columns.iter_mut().filter(|column| is(column, &found)) {
                column.value = value.clone();
            }
        }
        let renamed = match opt_rename {
            Some(RenameSelectItem::Single(item)) => std::slice::from_ref(item),
            Some(RenameSelectItem::Multiple(items)) => items,
            None => &[],
        };
        for item in renamed {
            let found = expr_of(std::slice::from_ref(&item.ident))?;
            for column in columns.iter_mut().filter(|column| is(column, &found)) {
                column.relabel(self.spelling(&item.alias));
            }
        }
        Ok(columns)
    }

    /// Gives a row for each element of the arrays that the expressions unnest, the innermost first.
    pub(super) fn unnest(
        &mut self,
        mut plan: LogicalPlan,
        exprs: &mut [&mut Expr],
    ) -> Result<LogicalPlan> {
        let is_unnest = |part: &Expr| matches!(part, Expr::Unnest(_));
        let is_innermost =
            |part: &Expr| matches!(part, Expr::Unnest(call) if !contains(&call.expr, is_unnest));
        loop {
            let calls = parts(exprs.iter().map(|expr| &**expr), is_innermost)?;
            if calls.is_empty() {
                return Ok(plan);
            }
            let is_nested = |part: &Expr| is_unnest(part) && !is_innermost(part);
            let has_levels = exprs.iter().any(|expr| contains(expr, is_nested));
            let is_ambiguous = has_levels && calls.len() > 1;
            refuse_if(is_ambiguous, "an unnest of an unnest, beside another,")?;
            let mut arrays = Vec::new();
            let mut columns = Vec::new();
            let mut changes = Vec::new();
            for call in calls {
                let name = self.names.fresh("element");
                if let Expr::Unnest(Unnest { expr: array }) = &call {
                    arrays.push(array.clone().alias(&name));
                }
                changes.push((call, ident(&name)));
                columns.push(Column::new_unqualified(name));
            }
            plan = subqueries::attach(plan, &mut arrays, &mut self.names)?;
            let options = UnnestOptions::new().with_preserve_nulls(false);
            plan = unnest_with_options(extend(plan, arrays)?, columns, options)?;
            for expr in exprs.iter_mut() {
                **expr = replaced(std::mem::take(*expr), &changes)?;
            }
        }
    }
}

/// The elements of an array, or the fields of a struct.
pub(super) fn unnested(value: Value, label: &str) -> Result<Vec<Named>> {
    match value.kind() {
        Kind::Struct => fields_of(&value),
        _ => Ok(vec![Named::new(label, element_of(value)?)]),
    }
}

/// Stands for each element in turn, until [`Planner::unnest`] makes rows of them.
pub(super) fn element_of(array: Value) -> Result<Value> {
    match (array.kind(), children(&array.data_type)) {
        (Kind::Array, [element]) => Ok(Value::new(
            Expr::Unnest(Unnest::new(array.expr)),
            element.data_type().clone(),
        )),
        _ => Err(Error::invalid(format!(
            "UNNEST here needs an array, not {}",
            type_name(&array.data_type)
        ))),
    }
}

fn idents_of(name: &ast::ObjectName) -> Vec<Ident> {
    Vec::from_iter(name.0.iter().filter_map(|part| part.as_ident().cloned()))
}

fn fields_of(record: &Value) -> Result<Vec<Named>> {
    let fields = children(&record.data_type).iter();
    fields
        .map(|part| Ok(Named::new(part.name(), field(record.clone(), part.name())?)))
        .collect()
}
