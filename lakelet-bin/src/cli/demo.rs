//! `lakelet demo`: example tables in the embedded catalog, and a join across them.

use std::io::Write;
use std::path::Path;

use lakelet_core::{Context, Error, Result};

use super::output::{Output, StagedFile};
use super::runner::Runner;
use super::{Outcome, say};

const CUSTOMERS: &str = "\
1\tAda\tLondon
2\tBjørn\tOslo
3\tChen\t杭州
4\tDiego\t\\N
";

/// Each day's orders, as an id, a customer and an amount.
const ORDERS: [(&str, &str); 3] = [
    (
        "2026-01-01",
        "(1, 1, 120.00), (2, 2, 35.50), (3, 3, 410.25)",
    ),
    ("2026-01-02", "(4, 1, 18.99), (5, 4, 64.00)"),
    ("2026-01-03", "(6, 3, 99.90), (7, 2, 250.00), (8, 1, 7.25)"),
];

const JOIN: &str = "\
SELECT c.name, c.city, count(*) AS orders, sum(o.amount) AS total
FROM local.demo.orders o JOIN local.demo.customers c ON c.id = o.customer_id
GROUP BY c.name, c.city
ORDER BY total DESC";

const NEXT: &str = "
Next, open the shell with `lakelet`, and try:
  USE local.demo;
  SHOW TABLES EXTENDED;
  SELECT * FROM orders WHERE day = '2026-01-02';
  SELECT * FROM `orders$partitions`;
Or query your own tables: lakelet thrift://HOST:9083";

pub(super) fn run(data_dir: Option<&Path>, runner: &Runner, mut output: Output) -> Outcome {
    let folder = data_dir.map(|dir| dir.join("demo")).ok_or_else(|| {
        Error::config("there is no data folder for the demo").with_help("set LAKELET_HOME")
    })?;
    // First, so that a read-only catalog refuses before any file is written.
    runner.run_quietly("CREATE SCHEMA IF NOT EXISTS local.demo", &mut output)?;
    write_customers(&folder.join("customers"))?;
    write_orders(&folder.join("orders"), runner)?;
    for statement in registration(&folder)? {
        runner.run_quietly(&statement, &mut output)?;
    }

    say(format_args!(
        "The schema local.demo has two Hive tables, with their files in {}:\n  \
         orders     Parquet, partitioned by day\n  \
         customers  tab-separated text\n\n{JOIN};\n",
        folder.display()
    ));
    runner.run(JOIN, &mut output)?;
    output.commit()?;
    say(NEXT);
    Ok(())
}

fn write_customers(folder: &Path) -> Result<()> {
    let path = folder.join("data.txt");
    let write = || {
        std::fs::create_dir_all(folder)?;
        let mut file = StagedFile::create(&path)?;
        file.write_all(CUSTOMERS.as_bytes())?;
        file.commit()
    };
    write().context(|| format!("cannot write {}", path.display()))
}

fn write_orders(folder: &Path, runner: &Runner) -> Outcome {
    for (day, rows) in ORDERS {
        let folder = folder.join(format!("day={day}"));
        std::fs::create_dir_all(&folder)
            .context(|| format!("cannot create {}", folder.display()))?;
        let query = format!(
            "SELECT id, CAST(customer AS INT) AS customer_id, CAST(amount AS DECIMAL(10,2)) AS amount
             FROM (VALUES {rows}) AS o (id, customer, amount)"
        );
        let mut file = Output::open(Some(&folder.join("data.parquet")), None)?;
        runner.run_quietly(&query, &mut file)?;
        file.commit()?;
    }
    Ok(())
}

fn registration(folder: &Path) -> Result<[String; 3]> {
    let customers = literal(&folder.join("customers"))?;
    let orders = literal(&folder.join("orders"))?;
    Ok([
        format!(
            r"CREATE EXTERNAL TABLE IF NOT EXISTS local.demo.customers (id INT, name STRING, city STRING)
              ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t' STORED AS TEXTFILE LOCATION {customers}"
        ),
        format!(
            "CREATE EXTERNAL TABLE IF NOT EXISTS local.demo.orders
             (id BIGINT, customer_id INT, amount DECIMAL(10,2))
             PARTITIONED BY (day DATE) STORED AS PARQUET LOCATION {orders}"
        ),
        "MSCK REPAIR TABLE local.demo.orders".into(),
    ])
}

fn literal(path: &Path) -> Result<String> {
    let text = path
        .to_str()
        .ok_or_else(|| Error::invalid(format!("{} is not valid UTF-8", path.display())))?;
    Ok(format!("'{}'", text.replace('\'', "''")))
}
