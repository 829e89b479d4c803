//! DELETE, UPDATE, MERGE and TRUNCATE.

use futures::future::try_join_all;
use lakelet_core::Result;

use super::Lake;

impl Lake {
    pub(super) async fn rows_change_or_are_refused(&self) -> Result<()> {
        let before = ["1|1", "2|2", "3|NULL", "4|4"];
        let merge = "MERGE INTO changed t USING (VALUES (1, 0), (2, 7), (5, 5)) s (id, v) ON t.id = s.id
            WHEN MATCHED AND s.v = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";
        let changes: [(&str, &[&str]); 4] = [
            ("DELETE FROM changed WHERE v <> 1", &["1|1", "3|NULL"]),
            (
                "UPDATE changed SET v = id * 10 WHERE id IN (2, 3)",
                &["1|1", "2|20", "3|30", "4|4"],
            ),
            (merge, &["2|7", "3|NULL", "4|4", "5|5"]),
            ("TRUNCATE changed", &[]),
        ];
        for (change, after) in changes {
            self.rows("CREATE TABLE changed (id INT, v INT) WITH (FORMAT)")
                .await?;
            self.rows("INSERT INTO changed VALUES (1, 1), (2, 2), (3, NULL)")
                .await?;
            self.rows("INSERT INTO changed VALUES (4, 4)").await?;
            let expected = if self.accepts(change).await? {
                after
            } else {
                &before
            };
            self.expect("SELECT * FROM changed ORDER BY id", expected)
                .await?;
            self.rows("DROP TABLE changed").await?;
        }
        Ok(())
    }

    pub(super) async fn a_failed_change_leaves_nothing(&self) -> Result<()> {
        self.rows("CREATE TABLE intact WITH (FORMAT) AS SELECT value AS id FROM range(20000)")
            .await?;
        let failed = self.rows("UPDATE intact SET id = 1 / (19000 - id)").await;
        assert!(failed.is_err(), "a division by zero was stored");
        self.expect("SELECT count(*), max(id) FROM intact", &["20000|19999"])
            .await
    }

    pub(super) async fn racing_updates_all_count(&self) -> Result<()> {
        self.rows("CREATE TABLE counter WITH (FORMAT) AS SELECT value AS id, 0 AS n FROM range(2)")
            .await?;
        let updates = (0..6).map(|_| self.accepts("UPDATE counter SET n = n + 1 WHERE id = 1"));
        let done = try_join_all(updates)
            .await?
            .into_iter()
            .filter(|is_done| *is_done)
            .count();
        self.expect(
            "SELECT n FROM counter ORDER BY id",
            &["0", &done.to_string()],
        )
        .await
    }
}
