//! Nothing is called Ready without evidence.
