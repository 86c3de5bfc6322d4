//! The faults that take too long for `make test`. `make soak` runs them, with the quick ones.

mod faults;
