//! Fatbins, cubins and the host files that hold them.
