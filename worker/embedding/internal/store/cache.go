package store

// Cache holds some of a backing tier's rows, and writes a changed row back
// when it gives up the frame. It chooses that frame by the clock algorithm.
type Cache struct {
	// Hits and Misses count the accesses of kind Lookup.
	Hits, Misses int64

	backing  Backing
	capacity int
	rows     *Memory // by frame
	frames   []frame
	frameOf  []int32 // by slot; 0 if the row is not cached, else its frame plus 1
	hand     int32
}

type frame struct {
	slot        int32
	used, dirty bool
}

// NewCache returns a cache of at most capacity rows, which must be 1 or more.
func NewCache(backing Backing, width, capacity int) *Cache {
	return &Cache{backing: backing, capacity: capacity, rows: NewMemory(width)}
}

// Row implements Tier. After an error the cache must not be used again.
func (c *Cache) Row(slot int32, access Access) ([]float32, error) {
	for int(slot) >= len(c.frameOf) {
		c.frameOf = append(c.frameOf, 0)
	}
	at := c.frameOf[slot] - 1
	if at >= 0 {
		c.frames[at].used = true
		if access == Lookup {
			c.Hits++
		}
	} else {
		var err error
		if at, err = c.fetch(slot, access); err != nil {
			return nil, err
		}
	}
	if access != Lookup {
		c.frames[at].dirty = true
	}
	return c.rows.row(at), nil
}

func (c *Cache) fetch(slot int32, access Access) (int32, error) {
	at, err := c.vacate()
	if err != nil {
		return 0, err
	}
	c.frames[at], c.frameOf[slot] = frame{slot: slot, used: true}, at+1
	if access == Replace {
		return at, nil
	}
	if access == Lookup {
		c.Misses++
	}
	return at, c.backing.Read(slot, c.rows.row(at), access)
}

// vacate returns a new frame, or else the first that was not used since the hand last passed it.
func (c *Cache) vacate() (int32, error) {
	if len(c.frames) < c.capacity {
		c.frames = append(c.frames, frame{})
		return int32(len(c.frames) - 1), nil
	}
	for {
		at, f := c.hand, &c.frames[c.hand]
		c.hand = (c.hand + 1) % int32(len(c.frames))
		if f.used {
			f.used = false
			continue
		}
		c.frameOf[f.slot] = 0
		if f.dirty {
			return at, c.backing.Write(f.slot, c.rows.row(at))
		}
		return at, nil
	}
}

// Read implements Backing.
func (c *Cache) Read(slot int32, dst []float32, access Access) error {
	row, err := c.Row(slot, access)
	copy(dst, row)
	return err
}

// Write implements Backing.
func (c *Cache) Write(slot int32, src []float32) error {
	row, err := c.Row(slot, Replace)
	copy(row, src)
	return err
}

// Peek implements Backing.
func (c *Cache) Peek(slot int32, dst []float32) error {
	if int(slot) < len(c.frameOf) && c.frameOf[slot] > 0 {
		return c.rows.Peek(c.frameOf[slot]-1, dst)
	}
	return c.backing.Peek(slot, dst)
}
