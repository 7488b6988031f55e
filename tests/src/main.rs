//! End-to-end tests: the real binary, real components, real processes and sockets.

mod authoring;
mod changes;
mod checkpoints;
mod cluster;
mod defaults;
mod inputs;
mod jobs;
mod joins;
mod kafka;
mod manual;
mod model;
mod operating;
mod sandbox;
mod spilling;
mod sql;
mod support;
mod windows;
