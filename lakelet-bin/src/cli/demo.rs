//! `lakelet demo`: a table of each format in the embedded catalog, and a join across them.

use lakelet_core::plugin::Plugins;

use super::output::Output;
use super::runner::Runner;
use super::{Outcome, say};

struct Example {
    name: &'static str,
    format: &'static str,
    /// What follows the name in its CREATE TABLE.
    definition: &'static str,
    rows: &'static str,
}

const EXAMPLES: [Example; 4] = [
    Example {
        name: "orders",
        format: "iceberg",
        definition: "(id BIGINT, customer_id INT, product_id INT, quantity INT, day DATE) PARTITIONED BY (day)",
        rows: "(1, 1, 1, 2, '2026-01-01'), (2, 2, 2, 1, '2026-01-01'), (3, 3, 3, 1, '2026-01-01'),
               (4, 1, 2, 3, '2026-01-02'), (5, 4, 1, 1, '2026-01-02'), (6, 3, 1, 5, '2026-01-03')",
    },
    Example {
        name: "customers",
        format: "paimon",
        definition: "(id INT, name STRING, country STRING, PRIMARY KEY (id))",
        rows: "(1, 'Ada', 'GB'), (2, 'Bjørn', 'NO'), (3, '陈', 'CN'), (4, 'Diego', NULL)",
    },
    Example {
        name: "products",
        format: "delta",
        definition: "(id INT, name STRING, price DECIMAL(10,2))",
        rows: "(1, 'paddle', 60.00), (2, 'dry bag', 35.50), (3, 'canoe', 410.25)",
    },
    Example {
        name: "countries",
        format: "hive",
        definition: "(code STRING, name STRING)",
        rows: "('CN', 'China'), ('GB', 'United Kingdom'), ('NO', 'Norway')",
    },
];

const JOIN: &str = "\
SELECT c.name, n.name AS country, count(*) AS orders, sum(o.quantity * p.price) AS total
FROM local.demo.orders o
JOIN local.demo.customers c ON c.id = o.customer_id
JOIN local.demo.products p ON p.id = o.product_id
LEFT JOIN local.demo.countries n ON n.code = c.country
GROUP BY c.name, n.name
ORDER BY total DESC";

const NEXT: &str = "
Next, open the shell with `lakelet`, and try:
  USE local.demo;
  SHOW TABLES EXTENDED;
  SELECT * FROM `orders$partitions`;
  INSERT INTO customers VALUES (4, 'Diego', 'NO');
  SELECT * FROM customers VERSION AS OF 1;
Or query your own tables: lakelet thrift://HOST:9083";

pub(super) fn run(runner: &Runner, mut output: Output) -> Outcome {
    runner.run_quietly("CREATE SCHEMA IF NOT EXISTS local.demo", &mut output)?;
    say("The schema local.demo has these tables:");
    for example in EXAMPLES {
        let name = example.name;
        // A build that lacks the format still gets its table.
        let plugins = Plugins::linked();
        let mut built = plugins.formats().map(|plugin| plugin.name());
        let format = built.find(|name| *name == example.format).unwrap_or("hive");
        let (definition, clause) = match format {
            "hive" => (
                example.definition.replace(", PRIMARY KEY (id)", ""),
                "parquet",
            ),
            other => (example.definition.to_owned(), other),
        };
        let rows = example.rows;
        let statement = format!(
            "CREATE TABLE IF NOT EXISTS local.demo.{name} {definition} WITH (format = '{clause}') AS VALUES {rows}"
        );
        runner.run_quietly(&statement, &mut output)?;
        say(format_args!("  {name:<10} {format}"));
    }
    say(format_args!("\n{JOIN};\n"));
    runner.run(JOIN, &mut output)?;
    output.commit()?;
    say(NEXT);
    Ok(())
}
