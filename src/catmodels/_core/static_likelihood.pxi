# The likelihood of a similarity model whose memory is the same for every probe.

cdef class StaticLikelihood(SimilarityLikelihood):
    """The exemplars and their frequencies are either shared by all datasets or given for each."""

    cdef const double[:, ::1] probes
    cdef const double[:, :, ::1] exemplars  # (1 or datasets, exemplars, dims)
    cdef const double[:, ::1] frequencies
    cdef const Py_ssize_t[::1] members, offsets
    cdef const Py_ssize_t[::1] withheld  # (probes or 0,): the exemplar group that each probe excludes, or -1
    cdef const Py_ssize_t[::1] groups  # (exemplars or 0,)
    cdef Py_ssize_t lane_withheld[32]  # `withheld` by lane
    cdef Py_ssize_t lane_datasets[32]  # the dataset whose counts each lane holds
    cdef bint has_lane_exemplars, has_lane_frequencies
    cdef Lanes* lane_exemplars
    cdef Lanes* lane_frequencies
    cdef Lanes* lane_probes  # (blocks, dims), with `is_lane_per_event`

    def __init__(self, probes, withheld, groups, exemplars, frequencies, members, offsets, settings, counts):
        self.probes = probes
        self.withheld = withheld
        self.groups = groups
        self.exemplars = exemplars
        self.frequencies = frequencies
        self.members = members
        self.offsets = offsets
        cdef Py_ssize_t probe_count = self.probes.shape[0]
        cdef Py_ssize_t dimension_count = self.probes.shape[1]
        cdef Py_ssize_t j, m
        cdef Py_ssize_t exemplar_count = self.exemplars.shape[1]
        is_lane_per_event = probe_count > FEW_PROBES or (probe_count >= 24 and exemplar_count * dimension_count > 1000)
        super().__init__(settings, counts, probe_count, dimension_count, is_lane_per_event)
        cdef Scratch scratch = self.scratch
        self.has_lane_exemplars = self.exemplars.shape[0] > 1 and not self.is_lane_per_event
        self.has_lane_frequencies = self.frequencies.shape[0] > 1 and not self.is_lane_per_event
        self.lane_exemplars = scratch.allocate_lanes(self.has_lane_exemplars * exemplar_count * dimension_count)
        self.lane_frequencies = scratch.allocate_lanes(self.has_lane_frequencies * exemplar_count)
        self.lane_probes = scratch.allocate_lanes(count_blocks(probe_count) * dimension_count)
        for j in range(count_blocks(probe_count) if self.is_lane_per_event else 0):
            for m in range(dimension_count):
                load_lanes(
                    self.lane_probes[j * dimension_count + m], &self.probes[j * LANES, m],
                    dimension_count * sizeof(double), count_active_lanes(j * LANES, probe_count),
                )
        if not (self.is_lane_per_event or self.has_lane_exemplars):
            self.components = scratch.allocate_doubles(TILE * dimension_count)
        for j in range(LANES):
            self.lane_datasets[j] = -1

    cdef int start_evaluation(self, const Py_ssize_t* datasets) except -1 nogil:
        cdef int n
        for n in range(0 if self.is_lane_per_event else LANES):
            if max(datasets[n], 0) != self.lane_datasets[n] and (datasets[n] >= 0 or self.lane_datasets[n] < 0):
                self.load_dataset(n, max(datasets[n], 0))
        return 0

    cdef inline void load_dataset(self, int n, Py_ssize_t dataset) noexcept nogil:
        cdef Py_ssize_t exemplar_count = self.exemplars.shape[1]
        self.lane_datasets[n] = dataset
        copy_to_lane(self.lane_counts, n, &self.counts[dataset, 0, 0], self.event_count * self.category_count)
        if self.has_lane_exemplars:
            copy_to_lane(self.lane_exemplars, n, &self.exemplars[dataset, 0, 0], exemplar_count * self.dimension_count)
        if self.has_lane_frequencies:
            copy_to_lane(self.lane_frequencies, n, &self.frequencies[dataset, 0], exemplar_count)

    cdef int sum_similarities(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t dataset) except -1 nogil:
        cdef Py_ssize_t k
        cdef int n
        for n in range(LANES if self.withheld.shape[0] else 0):
            self.lane_withheld[n] = self.withheld[first + (n if n < count else 0)]
        for k in range(self.memory_count):
            self.sum_category(first, k, dataset)
        return 0

    cdef inline int sum_category(self, Py_ssize_t i, Py_ssize_t k, Py_ssize_t dataset) except -1 nogil:
        cdef Lanes* attention = self.parameters + ATTENTION
        cdef Lanes* terms = self.clear_terms(k)
        cdef Lanes* block = self.lane_probes + i // LANES * self.dimension_count
        cdef Lanes total, nearest
        cdef const double* probe = &self.probes[i, 0]
        cdef const double* exemplars = &self.exemplars[dataset if self.exemplars.shape[0] > 1 else 0, 0, 0]
        cdef const double* frequencies = &self.frequencies[dataset if self.frequencies.shape[0] > 1 else 0, 0]
        cdef Py_ssize_t first = self.offsets[k]
        cdef Py_ssize_t dimension_count = self.dimension_count
        cdef Py_ssize_t j, m, member, count
        cdef Geometry geometry = self.geometry
        cdef double component
        cdef int n
        fill_lanes(nearest, HUGE)
        while first < self.offsets[k + 1]:
            count = min(TILE, self.offsets[k + 1] - first)
            for j in range(count):
                member = self.members[first + j]
                if self.components == NULL:
                    self.lane_points[j] = (
                        block if self.is_lane_per_event else self.lane_exemplars + member * dimension_count
                    )
                    self.shared_points[j] = exemplars + member * dimension_count if self.is_lane_per_event else probe
                    sum_components(
                        total, self.lane_points[j], attention, self.shared_points[j], dimension_count, geometry
                    )
                else:
                    fill_lanes(total, 0.0)
                    for m in range(dimension_count):
                        component = compute_component(probe[m] - exemplars[member * dimension_count + m], geometry)
                        self.components[j * dimension_count + m] = component
                        for n in range(LANES):
                            total[n] += attention[m][n] * component
                self.set_distance(j, total)
                if self.has_lane_frequencies:
                    copy_lanes(self.strengths[j], self.lane_frequencies[member])
                else:
                    fill_lanes(self.strengths[j], frequencies[member])
                if self.withheld.shape[0]:
                    mask_withheld(self.distances[j], self.strengths[j], self.lane_withheld, self.groups[member])
            self.add_tile(terms, count, self.sensitivities[k], nearest, first == self.offsets[k])
            first += TILE
            poll_interrupt(&self.elapsed_ns, count * (50.0 + 8 * dimension_count))
        for n in range(LANES):
            self.shifts[k][n] = -self.sensitivities[k][n] * nearest[n]
        return 0
