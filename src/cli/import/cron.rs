//! Converts the original's cron expressions, which are those of the cron-parser package.

/// The expression as a crontab line. `L`, `#` and `H` have no crontab form, so they are left in
/// place, and the calendar refuses them.
pub fn to_crontab(expression: &str) -> String {
    let expression = match expression {
        "@secondly" | "@minutely" => "* * * * *",
        "@weekdays" => "0 0 * * 1-5",
        "@weekends" => "0 0 * * 0,6",
        other => other,
    };
    let expression = expression.replace('?', "*");
    let fields: Vec<&str> = expression.split_whitespace().collect();
    // With six fields, the first is the seconds, which had no effect in the original.
    let ([_, minute, hour, day, month, weekday] | [minute, hour, day, month, weekday]) = fields[..]
    else {
        return expression;
    };
    if day == "*" || weekday == "*" {
        return format!("{minute} {hour} {day} {month} {weekday}");
    }
    // For cron-parser, `*/2` restricts a day field as a list does, so that it is enough if either
    // day field matches. A crontab means that only if the range is written out.
    let day = day.replace('*', "1-31");
    let weekday = weekday.replace('*', "0-6");
    format!("{minute} {hour} {day} {month} {weekday}")
}
