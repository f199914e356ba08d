//! What a repository's files cannot do, however they are written.
