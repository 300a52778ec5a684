//! From SASS to sites.
