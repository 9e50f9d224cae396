#[test]
fn dump() {
    use remuda_storm::*;
    for b in ["ec2", "eks"] {
        let mut hub = crate::hub::Hub::new(b, &Weather::calm(), 0);
        let launch = launch(
            &mut hub,
            0,
            remuda_core::fleet::Settings { size: remuda_core::fleet::Size::Fixed(1), ..Default::default() },
        );
        settle(&mut hub, &launch, 1);
        hub.store.with(|shelf, _| shelf.iter().for_each(|it| println!("{it}")));
    }
    panic!();
}
