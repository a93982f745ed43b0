//! Medians, units and Markdown. Times are seconds, and sizes are bytes.

use std::{fs, process::Command, sync::Mutex, time::Instant};

use crate::{OPTIONS, process::field};

static GOALS: Mutex<Vec<Vec<String>>> = Mutex::new(Vec::new());

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}

pub fn timed(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// The median of up to `most` timings. What is slow gets as few as three.
pub fn typical(most: usize, mut timing: impl FnMut() -> f64) -> f64 {
    let began = Instant::now();
    let rounds = (0..crate::sized(most, 1))
        .take_while(|round| *round < 3 || began.elapsed().as_millis() < 500);
    median(rounds.map(|_| timing()))
}

pub fn time(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.0} µs", seconds * 1e6),
        ..0.1 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

pub fn size(bytes: f64) -> String {
    format!("{:.1} MB", bytes / 1e6)
}

pub fn table(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    println!("\n| {} |\n|{}", head.join(" | "), "---|".repeat(head.len()));
    rows.into_iter()
        .for_each(|row| println!("| {} |", row.join(" | ")));
}

/// What was measured on one input, each with its name.
pub type Column = Vec<(String, String)>;

pub fn cell(name: &str, figure: impl ToString) -> (String, String) {
    (name.into(), figure.to_string())
}

/// The same measurements on a small and a large input, side by side.
pub fn compare(unit: &str, sizes: [usize; 2], measure: impl FnMut(usize) -> Column) {
    let ([small, large], head) = (
        sizes.map(measure),
        sizes.map(|size| format!("{unit}: {size}")),
    );
    let rows = small
        .into_iter()
        .zip(large)
        .map(|((name, small), (_, large))| vec![name, small, large]);
    table(&["What", &head[0], &head[1]], rows);
}

pub fn note(text: &str) {
    println!("\n{text}");
}

/// Adds a row to the table that ends the report.
pub fn goal(what: &str, goal: &str, measured: String, met: bool) {
    let verdict = crate::sized(if met { "met" } else { "**missed**" }, "not judged");
    GOALS
        .lock()
        .unwrap()
        .push(vec![what.into(), goal.into(), measured, verdict.into()]);
}

/// A goal that `ours` be at most `share` of `theirs`.
pub fn goal_within(
    what: &str,
    share: f64,
    of: &str,
    (ours, theirs): (f64, f64),
    unit: fn(f64) -> String,
) {
    let measured = format!(
        "{:.3}x ({} against {})",
        ours / theirs,
        unit(ours),
        unit(theirs)
    );
    goal(
        what,
        &format!("at most {share}x {of}"),
        measured,
        ours <= share * theirs,
    );
}

pub fn goals() {
    let goals = GOALS.lock().unwrap().clone();
    if !goals.is_empty() {
        println!("\n## Goals");
        table(&["What", "Goal", "Measured", "Result"], goals);
    }
}

pub fn hardware() {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let version = |program: &std::ffi::OsStr| {
        let output = Command::new(program).arg("--version").output();
        output.map_or_else(
            |error| error.to_string(),
            |output| String::from_utf8_lossy(&output.stdout).trim().into(),
        )
    };
    let processors = read("/proc/cpuinfo");
    let model = processors
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = std::thread::available_parallelism().unwrap();
    let build = match (
        OPTIONS.binary == *crate::harness::BINARY,
        cfg!(debug_assertions),
    ) {
        (true, true) => "**a debug build**".into(),
        (true, false) => "a release build".into(),
        (false, _) => OPTIONS.binary.display().to_string(),
    };
    let user = if crate::harness::is_root() {
        "rootful"
    } else {
        "rootless"
    };
    let rows = [
        (
            "Processor",
            format!(
                "{}, {cores} cores",
                model.map_or(std::env::consts::ARCH, |(_, model)| model)
            ),
        ),
        (
            "Memory",
            format!(
                "{:.0} GiB",
                field(&read("/proc/meminfo"), "MemTotal:") as f64 / f64::from(1 << 20)
            ),
        ),
        ("Linux", read("/proc/sys/kernel/osrelease").trim().into()),
        (
            "Containers",
            format!("{}, {user}", version("podman".as_ref())),
        ),
        (
            "Measured",
            format!("{}, {build}", version(OPTIONS.binary.as_ref())),
        ),
        (
            "Load average at the start",
            read("/proc/loadavg")
                .split(' ')
                .next()
                .unwrap_or_default()
                .into(),
        ),
    ];
    println!("# Benchmark{}", crate::sized("", " (--quick)"));
    table(
        &["Machine", ""],
        rows.map(|(name, value)| vec![name.into(), value]),
    );
    note(
        "Times and rates are medians. A MB is a million bytes. Clients and servers share the cores.",
    );
}

/// The least and the greatest.
pub fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::MAX, f64::MIN), |(least, greatest), value| {
        (least.min(value), greatest.max(value))
    })
}
