"""The rows of `indexer`, which are shaped like Wikipedia's edits, and what is made of them."""

from dataclasses import dataclass

FLAGS = ("isAnonymous", "isMinor", "isNew", "isRobot", "isUnpatrolled")
FEW_VALUED = ("channel", "namespace", "countryIsoCode", "countryName")
MANY_VALUED = ("page", "user", "comment", "cityName", "regionIsoCode", "regionName", "metroCode")
AMOUNTS = ("added", "deleted", "delta")

PARTITIONS = 4
ROWS_IN_MEMORY = 150_000
"""The default of `maxRowsInMemory`."""


@dataclass(frozen=True)
class Shape:
    """Either has a segment for each hour. Rollup is by the minute, and adds a column `count`."""

    rollup: bool
    dimensions: tuple[str, ...]


SHAPES = {
    "raw": Shape(rollup=False, dimensions=(*FEW_VALUED, *FLAGS, *MANY_VALUED)),
    "rollup": Shape(rollup=True, dimensions=(*FEW_VALUED, *FLAGS)),
}
