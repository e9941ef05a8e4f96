use super::*;

fn set(quotas: &mut Quotas, entity: &QuotaEntity, key: QuotaKey, value: f64) {
    quotas.set(entity, &Limits::from([(key, Rate::new(value))])).unwrap();
}

#[test]
fn the_most_specific_rate_that_is_set_applies() {
    use QuotaEntity::{Client, User, UserClient};
    let (ann, app, default) = (|| "ann".to_owned(), || "app".to_owned(), String::new);
    let ranks = [
        (UserClient(ann(), app()), true, true),
        (UserClient(ann(), default()), true, true),
        (User(ann()), true, false),
        (UserClient(default(), app()), true, true),
        (UserClient(default(), default()), true, true),
        (User(default()), true, false),
        (Client(app()), false, true),
        (Client(default()), false, true),
    ];
    let mut quotas = Quotas::default();
    for ((entity, ..), rate) in ranks.iter().zip(1..) {
        set(&mut quotas, entity, QuotaKey::ProducerByteRate, f64::from(rate));
    }
    assert_eq!(quotas.iter().count(), ranks.len());
    for ((entity, is_per_user, is_per_client), rate) in ranks.clone().into_iter().zip(1..) {
        let expected = Quota { bytes_per_second: f64::from(rate), is_per_user, is_per_client };
        assert_eq!(quotas.byte_rate(Direction::Produce, "ann", "app"), Some(expected));
        // A rate for the other direction hides nothing.
        set(&mut quotas, &entity, QuotaKey::ConsumerByteRate, 99.0);
    }
    assert_eq!(quotas.byte_rate(Direction::Produce, "ann", "app"), None);
    ranks.iter().for_each(|(entity, ..)| quotas.set(entity, &Limits::new()).unwrap());
    assert!(quotas.is_empty());
}

#[test]
fn an_empty_client_id_does_not_escape_the_default() {
    let mut quotas = Quotas::default();
    set(&mut quotas, &QuotaEntity::Client(String::new()), QuotaKey::ConsumerByteRate, 5.0);
    assert_eq!(quotas.byte_rate(Direction::Fetch, "ann", "").unwrap().bytes_per_second, 5.0);
}

#[test]
fn an_address_has_the_lowest_rate_of_its_spellings_or_else_the_default() {
    let mut quotas = Quotas::default();
    let unchanged = quotas.clone();
    for (ip, rate) in [("::1", 9.0), ("0:0:0:0:0:0:0:1", 8.0), ("10.0.0.1", 7.0), ("", 2.0)] {
        set(&mut quotas, &QuotaEntity::Ip(ip.into()), QuotaKey::ConnectionCreationRate, rate);
    }
    let rates = ["::1", "::ffff:10.0.0.1", "10.0.0.2"].map(|address| quotas.connection_rate(address.parse().unwrap()));
    assert_eq!(rates, [Some(8.0), Some(7.0), Some(2.0)]);
    assert!(unchanged.is_empty() && !unchanged.is_same(&quotas) && quotas.is_same(&quotas.clone()));
}
