fn main() -> cuhandle::Result<()> {
    assert_eq!(consumer_plugin::fill_and_read(42)?, [42; 4]);
    Ok(())
}
