mod data;
mod options;
mod roles;
