#[test]
fn dump() {
    use remuda_storm::*;
    let mut yard = crate::rack::Yard::new(&Weather::calm(), 0);
    let launch = launch(&mut yard, 0, Default::default());
    settle(&mut yard, &launch, 1);
    yard.0.with(|shelf, _| shelf.iter().for_each(|it| println!("{it}")));
    panic!();
}
