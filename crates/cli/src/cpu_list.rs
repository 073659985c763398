//! The value of `-C`.

use hwtally::machine::parse_cpu_list;

#[derive(Clone)]
pub struct CpuList(pub Vec<u32>);

pub fn cpu_list(text: &str) -> Result<CpuList, &'static str> {
    parse_cpu_list(text).map(CpuList).ok_or("write numbers and ranges, such as 0,2-3")
}
