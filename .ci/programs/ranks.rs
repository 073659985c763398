//! All the time goes to inlined iterators, for one line here.

fn rank(all: &[u32], own: u32) -> usize {
    all.iter().filter(|&&other| other % 1000 < own).count() // the culprit
}

fn main() {
    let all: Vec<u32> = (0..3000).map(|n| n * 7919 % 3001).collect();
    println!("{}", all.iter().map(|&own| rank(&all, own)).sum::<usize>());
}
