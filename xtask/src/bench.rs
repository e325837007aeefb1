impl crate::flags::Bench {
    pub fn run(self) -> anyhow::Result<i32> {
        todo!()
    }
}
