//! The settings that `cuhandle_sim.h` lists.

use std::str::FromStr;

use super::prelude::*;

/// A set of devices is the bits of a `u64`.
pub const MAX_DEVICES: usize = 64;

const SETTINGS: [&str; 10] = [
    "devices",
    "driver_version",
    "stub",
    "hide",
    "without_pools",
    "without_virtual_memory",
    "device_memory",
    "queue_depth",
    "strict",
    "on_violation",
];

pub struct Config {
    pub devices: usize,
    pub driver_version: i32,
    pub stub: bool,
    pub hidden: Vec<String>,
    pub without_pools: Vec<usize>,
    pub without_virtual_memory: Vec<usize>,
    pub device_memory: usize,
    /// 0 for no limit.
    pub queue_depth: usize,
    pub strict: bool,
}

impl Default for Config {
    /// What the environment says. A bad value ends the process, rather than let it test something else.
    fn default() -> Config {
        let mut config = Config {
            devices: 2,
            driver_version: 13000,
            stub: false,
            hidden: Vec::new(),
            without_pools: Vec::new(),
            without_virtual_memory: Vec::new(),
            device_memory: 16 << 30,
            queue_depth: 0,
            strict: false,
        };
        for setting in SETTINGS {
            let variable = format!("CUHSIM_{}", setting.to_uppercase());
            let value = std::env::var(&variable).unwrap_or_default();
            if !value.is_empty() && config.set(setting, &value).is_err() {
                violation::print(&format!("{variable} cannot be {value:?}; see cuhandle_sim.h"));
                std::process::abort();
            }
        }
        config
    }
}

impl Config {
    pub fn set(&mut self, setting: &str, value: &str) -> Result {
        match setting {
            "devices" => self.devices = at_most(value, MAX_DEVICES)?,
            "driver_version" => self.driver_version = parse(value)?,
            "stub" => self.stub = at_most(value, 1)? == 1,
            "hide" => self.hidden = list(value)?,
            "without_pools" => self.without_pools = list(value)?,
            "without_virtual_memory" => self.without_virtual_memory = list(value)?,
            "device_memory" => self.device_memory = at_most(value, 1 << 40)?,
            "queue_depth" => self.queue_depth = parse(value)?,
            "strict" => self.strict = at_most(value, 1)? == 1,
            "on_violation" => violation::set_reaction(value)?,
            _ => return Err(INVALID_VALUE),
        }
        Ok(())
    }
}

fn parse<T: FromStr>(text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| INVALID_VALUE)
}

fn at_most(text: &str, limit: usize) -> Result<usize> {
    parse(text).and_then(|value| require(value <= limit, INVALID_VALUE).map(|()| value))
}

fn list<T: FromStr>(text: &str) -> Result<Vec<T>> {
    text.split_terminator(',').map(parse).collect()
}
