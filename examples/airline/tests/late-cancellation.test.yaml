format: rulith.test/v1
name: An uninsured economy trip cannot be cancelled after a day
agent: airline-desk
case: support
now: 2027-01-10T09:00:00Z
input: { text: Please cancel R-1. }
model:
  - { call: get_reservation_details, with: { reservation_id: R-1 } }
  - { call: cancel_reservation, with: { reservation_id: R-1 } }
  - { call: board_state, with: { state: { answer: { text: It is too late to cancel. } } } }
  - call: board_finish
tools:
  - tool: get_reservation_details
    result:
      { reservation_id: R-1, user_id: U-1, cabin: economy, destination: SEA, flights: [], passengers: [{}],
        total_baggages: 0, insurance: "no", created_at: "2027-01-08T09:00:00Z" }
expect:
  calls: [{ tool: cancel_reservation, verdict: deny }]
  outcome: answered
