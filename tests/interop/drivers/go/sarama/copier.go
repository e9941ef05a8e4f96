package main

import (
	"github.com/IBM/sarama"

	"interop/lines"
)

// It keeps its offsets in the group, but does not join it.
type copier struct {
	client   sarama.Client
	producer sarama.SyncProducer
	route    lines.Route
}

func newCopier(bootstrap []string, route lines.Route) lines.Copier {
	config := sarama.NewConfig()
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Transaction.ID = route.ID
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	client := lines.Must(sarama.NewClient(bootstrap, config))
	return copier{client, lines.Must(sarama.NewSyncProducer(bootstrap, config)), route}
}

func (c copier) Copy(count int32) error {
	offsets := lines.Must(sarama.NewOffsetManagerFromClient(c.route.ID, c.client))
	start, _ := lines.Must(offsets.ManagePartition(c.route.Source, 0)).NextOffset()
	lines.Check(offsets.Close())
	source := lines.Must(lines.Must(sarama.NewConsumerFromClient(c.client)).ConsumePartition(c.route.Source, 0, start))
	defer source.AsyncClose()

	if err := c.producer.BeginTxn(); err != nil {
		return err
	}
	var message *sarama.ConsumerMessage
	for copied := range count {
		message = <-source.Messages()
		duplicate := &sarama.ProducerMessage{
			Topic:     c.route.Target,
			Partition: copied % c.route.Partitions,
			Value:     sarama.ByteEncoder(message.Value),
		}
		if _, _, err := c.producer.SendMessage(duplicate); err != nil {
			return err
		}
	}
	return c.producer.AddMessageToTxn(message, c.route.ID, nil)
}

func (c copier) End(commit bool) error {
	if commit {
		return c.producer.CommitTxn()
	}
	return c.producer.AbortTxn()
}

func (c copier) Close() {
	lines.Check(c.client.Close())
}
