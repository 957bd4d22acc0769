// A periodic box of `side` x `side` x `2 * side` cells. A coordinate is a fraction of 2^32.

DEVICE unsigned cell_of(GLOBAL const unsigned* places, unsigned particle, unsigned side) {
  GLOBAL const unsigned* const place = places + (unsigned long)particle * 3;
  const unsigned x = (place[0] >> 16) * side >> 16;
  const unsigned y = (place[1] >> 16) * side >> 16;
  const unsigned z = (place[2] >> 16) * (2 * side) >> 16;
  return (z * side + y) * side + x;
}

/// Whether it is in the lowest layer of cells, which the next domain needs a copy of.
DEVICE unsigned char is_in_the_halo(unsigned cell, unsigned side) {
  return cell < side * side ? 1 : 0;
}
