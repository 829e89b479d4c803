//! Functions that give rows, such as `explode`: in FROM, in LATERAL VIEW and in a select list.

use datafusion::arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::{
    self, FunctionArguments, Ident, Join, JoinConstraint, JoinOperator, LateralView, TableAlias,
    TableAliasColumnDef, TableFactor,
};
use lakelet_core::{Error, Result};

use super::select::Block;
use super::select_list::element_of;
use super::{Named, Planner, Relation, Role, Scope, Value, refusal};

impl Planner<'_> {
    pub(super) fn is_generator(&self, name: &str) -> bool {
        self.providers(name)
            .any(|dialect| dialect.role(name) == Some(Role::Generator))
    }

    /// Each item stands for the elements of an array, which go side by side.
    pub(super) fn generated(
        &self,
        name: &str,
        arguments: &[Value],
        is_numbered: bool,
    ) -> Result<Vec<Named>> {
        let mut arrays = self.provided(name, |dialect| {
            dialect.generator(name, arguments, self.around.state)
        })?;
        if is_numbered {
            let lengths = arrays
                .iter()
                .map(|(_, array)| self.call("cardinality", vec![array.clone()]));
            let longest = super::own::Own::new(self.around.state)
                .call("greatest", &lengths.collect::<Result<Vec<_>>>()?)?;
            let numbers = self.call(
                "generate_series",
                vec![Value::literal(1_i64), longest.widened(&DataType::Int64)],
            )?;
            arrays.push(("ordinality".into(), numbers));
        }
        arrays
            .into_iter()
            .map(|(name, array)| Ok(Named::new(name, element_of(array)?)))
            .collect()
    }

    pub(super) fn generated_table(
        &mut self,
        name: &str,
        arguments: Vec<&ast::Expr>,
        is_numbered: bool,
    ) -> Result<Relation> {
        let arguments = self.exprs(arguments, &Scope::default())?;
        let items = self.generated(name, &arguments, is_numbered)?;
        self.select_over(Relation::one_row(), items, Block::default())
    }

    /// `None` if the item is no such call.
    pub(super) fn generated_items(
        &mut self,
        item: &ast::Expr,
        aliases: &[Ident],
        scope: &Scope,
    ) -> Result<Option<Vec<Named>>> {
        let ast::Expr::Function(call) = item else {
            return Ok(None);
        };
        let name = call.name.to_string();
        if name == "unnest" || !self.is_generator(&name) {
            return Ok(None);
        }
        let arguments = self.arguments(&name, call, None, scope)?;
        let mut items = self.generated(&name, &arguments, false)?;
        if !aliases.is_empty() && aliases.len() != items.len() {
            return Err(Error::invalid(format!(
                "`{name}` gives {} columns, and {} are named",
                items.len(),
                aliases.len()
            )));
        }
        for (item, alias) in items.iter_mut().zip(aliases) {
            item.relabel(self.spelling(alias));
        }
        Ok(Some(items))
    }

    /// `LATERAL VIEW explode(a) t AS x` is `CROSS JOIN LATERAL explode(a) t (x)`.
    pub(super) fn lateral_view(&mut self, rows: Relation, view: &LateralView) -> Result<Relation> {
        let table = view
            .lateral_view_name
            .0
            .first()
            .and_then(|part| part.as_ident());
        let (
            ast::Expr::Function(ast::Function {
                name,
                args: FunctionArguments::List(list),
                ..
            }),
            Some(table),
        ) = (&view.lateral_view, table)
        else {
            return Err(refusal(view.to_string().trim()));
        };
        let keeping_rows = format!("{name}_outer");
        let (name, join_operator) = match view.outer {
            false => (name.clone(), JoinOperator::CrossJoin(JoinConstraint::None)),
            true if self.is_generator(&keeping_rows) => (
                Ident::new(keeping_rows).into(),
                JoinOperator::CrossJoin(JoinConstraint::None),
            ),
            true => (name.clone(), JoinOperator::Left(JoinConstraint::None)),
        };
        let column = |name: &Ident| TableAliasColumnDef {
            name: name.clone(),
            data_type: None,
        };
        let alias = TableAlias {
            explicit: true,
            name: table.clone(),
            columns: view.lateral_col_alias.iter().map(column).collect(),
            at: None,
        };
        let relation = TableFactor::Function {
            lateral: true,
            name,
            args: list.args.clone(),
            with_ordinality: false,
            alias: Some(alias),
        };
        self.join(
            rows,
            &Join {
                relation,
                global: false,
                join_operator,
            },
        )
    }
}
