//! What strangers and members can make the hub do.
