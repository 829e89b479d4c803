"""The ways in which a table takes changes of its rows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mode:
    format: str
    properties: str = ""
    has_key: bool = False
    drops_columns: bool = True
    widens_types: bool = True
    adds_fields: bool = True
    can_be_replaced: bool = True

    @property
    def options(self) -> str:
        return ", ".join(filter(None, [f"format = '{self.format}'", self.properties]))


REWRITES = ", ".join(f"'write.{it}.mode' = 'copy-on-write'" for it in ["delete", "update", "merge"])
VERSION_3 = "'format-version' = '3'"
VECTORS = "'delta.enableDeletionVectors' = 'true'"
FEED = "'delta.enableChangeDataFeed' = 'true'"
MAPPED = "'delta.columnMapping.mode' = 'name'"
TRACKED = "'delta.enableRowTracking' = 'true', 'delta.enableTypeWidening' = 'true'"

MODES = {
    "iceberg_1": Mode("iceberg", "'format-version' = '1'", can_be_replaced=False),
    "iceberg_2_rewrites": Mode("iceberg", REWRITES),
    "iceberg_2_positions": Mode("iceberg"),
    "iceberg_3_rewrites": Mode("iceberg", f"{VERSION_3}, {REWRITES}"),
    "iceberg_3_vectors": Mode("iceberg", VERSION_3),
    "delta_rewrites": Mode("delta", FEED, drops_columns=False, widens_types=False),
    "delta_vectors": Mode("delta", VECTORS, drops_columns=False, widens_types=False),
    "delta_mapped": Mode("delta", MAPPED, widens_types=False),
    "delta_tracked_rewrites": Mode("delta", f"{MAPPED}, {TRACKED}"),
    "delta_tracked_vectors": Mode("delta", f"{MAPPED}, {TRACKED}, {VECTORS}, {FEED}"),
    "paimon_append": Mode("paimon"),
    "paimon_key": Mode("paimon", "bucket = 2", has_key=True, can_be_replaced=False),
    "paimon_key_vectors": Mode(
        "paimon",
        "bucket = 2, 'deletion-vectors.enabled' = 'true'",
        has_key=True,
        can_be_replaced=False,
    ),
}
