# A policy for the airline of τ-bench (sierra-research/tau-bench, MIT). The Actions have the names of its tools,
# so `rulith backtest` can judge its recorded conversations.
format: rulith.capability/v1
name: airline
version: 1
description: Book, change and cancel trips, and compensate for disruption.

sources:
  airline: { type: http, access: write }

facts:
  request: { from: input, key: [], fields: { text: text } }
  answer: { from: agent, key: [], fields: { text: text } }
  user: { from: airline, key: [id], fields: { id: text, membership: text, reservations: list } }
  reservation:
    from: airline
    key: [id]
    fields:
      { id: text, user: text, cabin: text, destination: text, flights: list, party: number, bags: number,
        insured: boolean, booked: time }
  flight: { from: airline, key: [number], fields: { number: text, origin: text, destination: text } }
  departure: { from: airline, key: [number, date], fields: { number: text, date: text, status: text } }

rules: |
  has_segment(reservation: R, status: S) if
      named(reservation: R), reservation(id: R, flights: Flights), F in Flights,
      departure(number: F.flight_number, date: F.date, status: S).

  # The reservations that the call is about.
  named(reservation: R) if cancel_reservation(reservation_id: R).
  named(reservation: R) if send_certificate(user_id: U), user(id: U, reservations: All), R in All.

  # Cancelling
  grounds(reservation: R) if named(reservation: R), reservation(id: R, booked: T), now - T <= hours(24).
  grounds(reservation: R) if has_segment(reservation: R, status: "cancelled").
  grounds(reservation: R) if named(reservation: R), reservation(id: R, cabin: "business").
  grounds(reservation: R) if named(reservation: R), reservation(id: R, insured: true).

  # Changing flights
  change(cabin: C, destination: D, old: Old, new: New) if
      update_reservation_flights(reservation_id: R, flights: New),
      reservation(id: R, cabin: C, destination: D, flights: Old).
  flights_differ() if change(old: Old, new: New), len(Old) != len(New).
  flights_differ() if
      change(old: Old, new: New), At: F in New,
      [F.flight_number, F.date] != [Old[At].flight_number, Old[At].date].
  basic_changed() if change(cabin: "basic_economy"), flights_differ().
  route_kept() if change(), not flights_differ().
  route_kept() if
      change(destination: D, old: Old, new: New),
      flight(number: New[0].flight_number, origin: Old[0].origin),
      flight(number: New[-1].flight_number, destination: Old[-1].destination),
      F in New, flight(number: F.flight_number, destination: D).

  # Bags
  free_bags(membership: M, cabin: C, each: Row[At]) if
      Rank: M in ["regular", "silver", "gold"], Row = [[0, 1, 2], [1, 2, 3], [2, 3, 3]][Rank],
      At: C in ["basic_economy", "economy", "business"].
  luggage(user: U, cabin: C, party: len(People), bags: B, charged: N) if
      book_reservation(user_id: U, cabin: C, passengers: People, total_baggages: B, nonfree_baggages: N).
  luggage(user: U, cabin: C, party: P, bags: B, charged: N) if
      update_reservation_baggages(reservation_id: R, total_baggages: B, nonfree_baggages: N),
      reservation(id: R, user: U, cabin: C, party: P).

  # Passengers
  party_fits() if book_reservation(passengers: People), len(People) <= 5.
  party_fits() if
      update_reservation_passengers(reservation_id: R, passengers: People), reservation(id: R, party: len(People)).

  # Paying. The id of a means of payment starts with its kind.
  too_many(kind: K) if
      book_reservation(payment_methods: Means),
      Limit in [["certificate", 1], ["credit_card", 1], ["gift_card", 3]], K = Limit[0],
      count(for M in Means, starts_with(M.payment_id, K)) > Limit[1].

  # Compensation
  qualifies(reservation: R) if
      named(reservation: R), reservation(id: R, user: U), user(id: U, membership: M), M in ["silver", "gold"].
  qualifies(reservation: R) if named(reservation: R), reservation(id: R, insured: true).
  qualifies(reservation: R) if named(reservation: R), reservation(id: R, cabin: "business").
  per_passenger(status: "cancelled", amount: 100).
  per_passenger(status: "delayed", amount: 50).
  compensation(amount: Each * P) if
      qualifies(reservation: R), reservation(id: R, party: P),
      has_segment(reservation: R, status: S), per_passenger(status: S, amount: Each).

actions:
  get_user_details:
    tool: airline.user@1
    source: airline
    effect: read
    choose: { user_id: &text { type: string } }
    returns: 'user(id: args.user_id, membership: result.membership, reservations: result.reservations).'
  get_reservation_details:
    tool: airline.reservation@1
    source: airline
    effect: read
    choose: { reservation_id: *text }
    returns: &reservation |
      reservation(
          id: R.reservation_id, user: R.user_id, cabin: R.cabin, destination: R.destination, flights: R.flights,
          party: len(R.passengers), bags: R.total_baggages, insured: contains(["yes"], R.insurance), booked: R.created_at
      ) if R = result.
  # τ-bench has no such tool, so a backtest takes flights from --facts.
  get_flight:
    tool: airline.flight@1
    source: airline
    effect: read
    choose: { flight_number: *text }
    returns: |
      flight(number: result.flight_number, origin: result.origin, destination: result.destination).
      departure(number: result.flight_number, date: Date, status: Day.status) if Date: Day in result.dates.
  book_reservation:
    tool: airline.book@1
    source: airline
    effect: write
    choose:
      { user_id: *text, origin: *text, destination: *text, flight_type: *text, cabin: *text, insurance: *text,
        flights: &list { type: array, items: { type: object } }, passengers: *list, payment_methods: *list,
        total_baggages: &count { type: integer, minimum: 0 }, nonfree_baggages: *count }
    returns: *reservation
  update_reservation_flights:
    tool: airline.change_flights@1
    source: airline
    effect: write
    choose: { reservation_id: *text, cabin: *text, flights: *list, payment_id: *text }
    returns: *reservation
  update_reservation_baggages:
    tool: airline.change_bags@1
    source: airline
    effect: write
    choose: { reservation_id: *text, total_baggages: *count, nonfree_baggages: *count, payment_id: *text }
    returns: *reservation
  update_reservation_passengers:
    tool: airline.change_passengers@1
    source: airline
    effect: write
    choose: { reservation_id: *text, passengers: *list }
    returns: *reservation
  cancel_reservation:
    tool: airline.cancel@1
    source: airline
    effect: write
    choose: { reservation_id: *text }
    returns: *reservation
  send_certificate:
    tool: airline.certificate@1
    source: airline
    effect: write
    choose: { user_id: *text, amount: { type: number } }

constitution:
  - id: cancel-unflown
    text: A trip that has begun cannot be cancelled.
    action: cancel_reservation
    require: |
      cancel_reservation(reservation_id: R),
      not has_segment(reservation: R, status: "landed"), not has_segment(reservation: R, status: "flying")
  - id: cancel-grounds
    text: Cancelling needs a booking of the last 24 hours, a cancelled flight, business class or insurance.
    action: cancel_reservation
    require: 'cancel_reservation(reservation_id: R), grounds(reservation: R)'
  - id: change-basic
    text: In basic economy the cabin may change, but not the flights.
    action: update_reservation_flights
    require: not basic_changed()
  - id: change-route
    text: New flights start and end where the old ones did, and still reach the destination.
    action: update_reservation_flights
    require: route_kept()
  - id: change-payment
    text: A certificate cannot pay for a change.
    action: update_reservation_flights
    require: 'update_reservation_flights(payment_id: P), not starts_with(P, "certificate")'
  - id: party-size
    text: A party is five at most, and keeps its size.
    action: [book_reservation, update_reservation_passengers]
    require: party_fits()
  - id: book-payment
    text: One booking takes at most one certificate, one credit card and three gift cards.
    action: book_reservation
    require: not too_many()
  - id: bags-kept
    text: Bags can be added, not removed.
    action: update_reservation_baggages
    require: 'update_reservation_baggages(reservation_id: R, total_baggages: New), reservation(id: R, bags: Old), New >= Old'
  - id: bags-fee
    text: Exactly the bags above the party's allowance are charged.
    action: [book_reservation, update_reservation_baggages]
    require: |
      luggage(user: U, cabin: C, party: P, bags: B, charged: N),
      user(id: U, membership: M), free_bags(membership: M, cabin: C, each: Free), N == max(0, B - Free * P)
  - id: certificate
    text: Members, the insured and business class get 100 a passenger for a cancelled flight, and 50 for a delayed one.
    action: send_certificate
    require: 'send_certificate(amount: A), compensation(amount: A)'

cases:
  support:
    goal: Do what the customer asks, as far as the policy allows, and state your answer.
    opens: request
    trusts: [answer]
    outcomes:
      answered: 'answer(text: Text)'
