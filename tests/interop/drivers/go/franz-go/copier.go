package main

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"interop/lines"
)

// A session stays in its group, and itself goes back to the committed offsets after an abort.
type copier struct {
	*kgo.GroupTransactSession
	route lines.Route
}

func newCopier(bootstrap []string, route lines.Route) lines.Copier {
	session := lines.Must(kgo.NewGroupTransactSession(kgo.SeedBrokers(bootstrap...),
		kgo.TransactionalID(route.ID),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ConsumerGroup(route.ID),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		shortFetches))
	_, _, err := session.Client().ProducerID(context.Background())
	lines.Check(err)
	return copier{session, route}
}

func (c copier) Copy(count int32) error {
	// Not before, or a successor would join the group while its predecessor is still in it.
	c.Client().AddConsumeTopics(c.route.Source)
	if err := c.Begin(); err != nil {
		return err
	}
	for copied := int32(0); copied < count; {
		fetches := c.PollRecords(context.Background(), 1)
		if err := fetches.Err(); err != nil {
			return err
		}
		for _, record := range fetches.Records() {
			duplicate := &kgo.Record{Topic: c.route.Target, Partition: copied % c.route.Partitions, Value: record.Value}
			if err := c.ProduceSync(context.Background(), duplicate).FirstErr(); err != nil {
				return err
			}
			copied++
		}
	}
	return nil
}

func (c copier) End(commit bool) error {
	committed, err := c.GroupTransactSession.End(context.Background(), kgo.TransactionEndTry(commit))
	if err == nil && committed != commit {
		return errors.New("the session aborted the transaction")
	}
	return err
}
