//! Job files, expressions, calendars and outputs.

mod aggregates;
mod calendar;
mod explain;
mod expressions;
mod files;
mod formats;
mod mistakes;
mod outputs;
mod parameters;
mod sharing;
mod testing;
mod webhooks;

/// Two symbols over three minutes.
const TRADES: &str = "at,symbol,price,qty\n\
    2024-03-01T10:00:05Z,A,10,1\n2024-03-01T10:00:20Z,B,20,2\n2024-03-01T10:00:40Z,A,14,3\n\
    2024-03-01T10:01:10Z,A,12,5\n2024-03-01T10:02:30Z,B,22,1\n";
