// Unguarded: see families.inl.

/// Numbers for each lane, which lie `stride` apart in memory.
struct Slots {
  double* first;
  Index stride;

  TALWEG_SHARED Slots operator+(Index k) const { return {first + k * stride, stride}; }
  TALWEG_SHARED Real operator[](Index k) const { return load(first + k * stride); }
  TALWEG_SHARED void set(Index k, Real value) const { store(value, first + k * stride); }
  TALWEG_SHARED void add(Index k, Real a, Real b) const { set(k, mul_add(a, b, (*this)[k])); }
};
