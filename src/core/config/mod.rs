//! The recorder's settings.
