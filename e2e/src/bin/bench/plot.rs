//! Time and memory against the size of the fleet, on logarithmic axes.

use std::time::Duration;

pub struct Point {
    pub size: usize,
    pub floor: Duration,
    pub stored: Duration,
    pub ready: Duration,
    /// In MiB.
    pub memory: f64,
}

/// A name, a colour, and its value at each point.
type Line = (&'static str, &'static str, fn(&Point) -> f64);

pub fn svg(points: &[Point]) -> String {
    let times: [Line; 3] = [
        ("Ready", "#0b57b0", |it| it.ready.as_secs_f64()),
        ("Stored", "#11632f", |it| it.stored.as_secs_f64()),
        ("Floor", "#586170", |it| it.floor.as_secs_f64()),
    ];
    let time = panel(0, "Seconds to update every cluster", -1..=2, &times, points);
    let memory = panel(420, "MiB resident in the hub", 1..=3, &[("Hub", "#6a2fb5", |it| it.memory)], points);
    let head =
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 310" font-family="sans-serif" font-size="13">"#;
    format!("{head}\n<rect width=\"840\" height=\"310\" fill=\"white\"/>\n{time}{memory}</svg>\n")
}

fn panel(left: u32, title: &str, powers: std::ops::RangeInclusive<i32>, lines: &[Line], points: &[Point]) -> String {
    let (low, high) = (f64::from(*powers.start()), f64::from(*powers.end()));
    let x = |point: &Point| 70.0 + 135.0 * ((point.size as f64).log10() - 2.0);
    let y = |value: f64| 250.0 - 210.0 * (value.log10() - low) / (high - low);
    let text = |x: f64, y: f64, anchor: &str, text: &str| {
        format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{text}</text>"#)
    };
    let mut parts = vec![text(205.0, 22.0, "middle", title), text(205.0, 298.0, "middle", "Simulated clusters")];
    for value in powers.map(|power| 10_f64.powi(power)) {
        parts.push(format!(r##"<path d="M60 {:.0}H345" stroke="#dde1e7"/>"##, y(value)));
        parts.push(text(52.0, y(value) + 4.0, "end", &value.to_string()));
    }
    parts.extend(points.iter().map(|point| text(x(point), 276.0, "middle", &point.size.to_string())));
    for (rank, (name, colour, value)) in lines.iter().enumerate() {
        let corners: Vec<_> = points.iter().map(|point| format!("{:.0},{:.0}", x(point), y(value(point)))).collect();
        parts.push(format!(
            r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="2"/>"#,
            corners.join(" ")
        ));
        let label =
            points.last().map(|last| text(350.0, y(lines[0].2(last)) + 4.0 + 18.0 * rank as f64, "start", name));
        parts.push(format!(r#"<g fill="{colour}">{}</g>"#, label.unwrap_or_default()));
    }
    format!("<g transform=\"translate({left})\">\n{}\n</g>\n", parts.join("\n"))
}
