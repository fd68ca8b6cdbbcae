pub mod config_file;
pub mod emulator;
pub mod lab;
pub mod process;
pub mod receiver;
pub mod run;
pub mod scripted;
