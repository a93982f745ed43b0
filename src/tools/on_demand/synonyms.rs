//! Words that a request and a tool's description may use for the same thing. Each line is a group.

/// What is to be done. Most tools have one of these, so they say less than other words.
pub const ACTIONS: &[&str] = &[
    "create add new make start open insert write put save set",
    "get read show fetch retrieve view open describe what list",
    "list show which what who any all",
    "search find query look lookup where filter get",
    "update edit change modify set patch rename close mark",
    "delete remove cancel erase drop clear forget rid",
    "manage create add update change delete remove cancel save set",
    "send post write tell reply answer",
    "copy duplicate clone",
    "move rename transfer",
    "run execute exec",
    "select choose pick",
    "switch change checkout set use",
    "export convert download turn save",
    "navigate go visit browse open",
];

/// What it is done to.
pub const THINGS: &[&str] = &[
    "reply answer response respond",
    "comment note remark",
    "share access permission",
    "attachment attach upload",
    "email mail gmail inbox",
    "message chat",
    "event meeting appointment calendar",
    "task todo reminder",
    "issue ticket bug",
    "repository repo",
    "pull pr prs",
    "folder directory",
    "document doc",
    "spreadsheet sheet workbook worksheet",
    "presentation slide deck",
    "record row entry item",
    "field column property",
    "image picture photo",
    "user person people member",
    "contact phone",
    "place location near nearby",
    "directions route way travel",
    "distance far",
    "elevation altitude height high",
    "size big biggest large largest",
    "website url site web browser",
    "dialog popup alert",
    "history log activity recent",
    "label tag",
    "chart graph plot",
    "status state",
    "weather forecast rain temperature",
    "light lamp",
    "song track music",
    "price cost",
    "payment pay invoice bill",
];

/// In a request these hint at an action. In a description they say nothing.
pub const QUESTION_WORDS: [&str; 6] = ["what", "which", "who", "where", "any", "all"];
