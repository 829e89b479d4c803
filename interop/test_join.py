"""One query joins tables of all four formats, each from a real writer, in one metastore."""

from decimal import Decimal
from urllib.parse import urlparse

from deltalake import DeltaTable

from fixtures import paimon_steps
from fixtures.paimon_steps import Delete, Steps
from peers.rows import assert_same_rows


def test_one_query_joins_all_four_formats(trino, metastore, schema, lakelet_hms):
    trino.query(
        f"""CREATE TABLE hive.{schema}.regions WITH (format = 'ORC')
            AS SELECT * FROM (VALUES (1, 'north'), (2, 'south')) AS t (id, name)""",
        f"""CREATE TABLE iceberg.{schema}.orders AS SELECT * FROM (
              VALUES (1, 10, 100, 2), (2, 10, 200, 1), (3, 20, 100, 5),
                     (4, 30, 100, 7), (5, 20, 200, 9)
            ) AS t (id, customer, product, quantity)""",
        f"DELETE FROM iceberg.{schema}.orders WHERE id = 5",
        f"""CREATE TABLE delta.{schema}.products
            AS SELECT * FROM (VALUES (100, 1.50), (200, 9.99)) AS t (id, price)""",
    )
    # Trino creates Delta tables on local disk, but does not change them there.
    with metastore.client() as client:
        products = urlparse(client.get_table(schema, "products").sd.location).path
    DeltaTable(products).update({"price": "CAST(4.25 AS DECIMAL(3, 2))"}, predicate="id = 200")

    customers = Steps("customers")
    customers.create({"id": "INT", "region": "INT"}, ["id"])
    customers.write((10, 1), (20, 1), (30, 2))
    customers.write((20, 2), Delete((30, 2)))
    catalog = {"metastore": "hive", "uri": metastore.uri, "warehouse": metastore.warehouse.as_uri()}
    paimon_steps.run(catalog, schema, [customers])

    assert {row[:2] for row in lakelet_hms.query("SHOW TABLES EXTENDED")} == {
        ("regions", "hive"),
        ("orders", "iceberg"),
        ("products", "delta"),
        ("customers", "paimon"),
    }
    # A reader that missed any one of the deletes and updates would give other sums.
    revenue = lakelet_hms.query(
        """SELECT regions.name, sum(quantity * price) FROM orders
           JOIN products ON products.id = orders.product
           JOIN customers ON customers.id = orders.customer
           JOIN regions ON regions.id = customers.region
           GROUP BY regions.name"""
    )
    assert_same_rows(revenue, [("north", Decimal("7.25")), ("south", Decimal("7.50"))])
