// Householder QR of rows that are read one tile at a time.
#pragma once

#include "dense/triangle.hpp"

namespace lsq {

// Copies some rows of [A B] to the top of a tile. Several threads call it at once.
using RowReader = FunctionRef<void(Range rows, const PanelMatrix& tile)>;

// The triangle of some rows of [A B], read in tiles of `height` ≤ kTileRows rows.
Triangle householder(Index pivots, Index cols, Range rows, Index height, RowReader read);

}  // namespace lsq
