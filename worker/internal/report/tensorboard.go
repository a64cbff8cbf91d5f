package report

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// TensorBoard's event files are a series of TFRecords, each holding one tensorflow.Event message.
// These are the field numbers, from TensorFlow's event.proto and summary.proto.
const (
	eventWallTime    = 1
	eventStep        = 2
	eventFileVersion = 3
	eventSummary     = 5
	eventSessionLog  = 7
	summaryValue     = 1
	valueTag         = 1
	valueSimple      = 2
	sessionStatus    = 1
	statusStart      = 1
)

// scalar is one point of the curve named tag.
type scalar struct {
	tag   string
	value float64
}

// eventsFile names the events file of a writer that starts at the given time.
// TensorBoard reads a folder's files in the order of their names.
func eventsFile(start time.Time) string {
	return fmt.Sprintf("events.out.tfevents.%010d.%09d.polaunch", start.Unix(), start.Nanosecond())
}

// appendStart appends the opening of a file. It tells readers to forget what earlier
// files hold from firstStep on, so steps repeated after a restart show once.
func appendStart(file []byte, at time.Time, firstStep int) []byte {
	file = appendEvent(file, at, 0, eventFileVersion, []byte("brain.Event:2"))
	status := protowire.AppendVarint(protowire.AppendTag(nil, sessionStatus, protowire.VarintType), statusStart)
	return appendEvent(file, at, firstStep, eventSessionLog, status)
}

// appendScalars appends one step's scalars.
func appendScalars(file []byte, at time.Time, step int, scalars []scalar) []byte {
	summary, value := make([]byte, 0, 128), make([]byte, 0, 32)
	for _, s := range scalars {
		value = protowire.AppendString(protowire.AppendTag(value[:0], valueTag, protowire.BytesType), s.tag)
		value = protowire.AppendFixed32(protowire.AppendTag(value, valueSimple, protowire.Fixed32Type), math.Float32bits(float32(s.value)))
		summary = protowire.AppendBytes(protowire.AppendTag(summary, summaryValue, protowire.BytesType), value)
	}
	return appendEvent(file, at, step, eventSummary, summary)
}

// appendEvent appends a record: the length, its checksum, the event, its checksum.
func appendEvent(file []byte, at time.Time, step int, field protowire.Number, content []byte) []byte {
	start := len(file)
	file = append(file, make([]byte, 12)...)
	seconds := float64(at.UnixMicro()) / 1e6
	file = protowire.AppendFixed64(protowire.AppendTag(file, eventWallTime, protowire.Fixed64Type), math.Float64bits(seconds))
	file = protowire.AppendVarint(protowire.AppendTag(file, eventStep, protowire.VarintType), uint64(step))
	file = protowire.AppendBytes(protowire.AppendTag(file, field, protowire.BytesType), content)
	length, event := file[start:start+8], file[start+12:]
	binary.LittleEndian.PutUint64(length, uint64(len(event)))
	binary.LittleEndian.PutUint32(file[start+8:], checksum(length))
	return binary.LittleEndian.AppendUint32(file, checksum(event))
}

// checksum is TFRecord's masked CRC-32C.
func checksum(data []byte) uint32 {
	return bits.RotateLeft32(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)), -15) + 0xa282ead8
}
