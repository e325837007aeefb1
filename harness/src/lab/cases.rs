//! Turns a suite's one table of cases into the list of their names and the function that runs one.

/// Takes the parameters of `play`, and then a row for each case: its name, and the future that runs it.
macro_rules! define_cases {
    (($($parameter:ident: $kind:ty),*) $($name:tt => $scenario:expr,)*) => {
        /// The names of the cases. The suite's page of the docs says what each must show.
        pub const CASES: [&str; [$($name),*].len()] = [$($name),*];

        pub(super) async fn play(case: &str, $($parameter: $kind),*) -> anyhow::Result<()> {
            match case {
                $($name => Box::pin($scenario).await,)*
                _ => anyhow::bail!("there is no case {case:?}; choose from {}", CASES.join(", ")),
            }
        }
    };
}

pub(crate) use define_cases;
