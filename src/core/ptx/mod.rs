//! From PTX to sites, and from PTX to its twin.
