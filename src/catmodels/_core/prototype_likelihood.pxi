# The likelihood of a prototype model whose prototypes change between events.

cdef class PrototypeLikelihood(SimilarityLikelihood):
    """Each event has its own prototypes, such as the running means of the categories."""

    cdef const double[:, :, :, ::1] differences  # (1 or datasets, categories, dims, events): probe - prototype
    cdef const double[:, :, ::1] weights  # (1 or datasets, categories, events): 0 for an empty category
    cdef Lanes* lane_differences  # (dims,)

    def __init__(self, differences, weights, settings, counts):
        self.differences = differences
        self.weights = weights
        super().__init__(settings, counts, self.differences.shape[3], self.differences.shape[2], True)
        self.lane_differences = self.scratch.allocate_lanes(self.dimension_count)
        self.lane_points[0] = self.lane_differences
        self.shared_points[0] = self.scratch.allocate_doubles(self.dimension_count)  # the origin

    cdef int sum_similarities(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t dataset) except -1 nogil:
        cdef Py_ssize_t k, m
        cdef Lanes total
        cdef int n
        dataset = min(dataset, self.weights.shape[0] - 1)
        for k in range(self.category_count):
            for m in range(self.dimension_count):
                load_lanes(self.lane_differences[m], &self.differences[dataset, k, m, first], sizeof(double), count)
            sum_components(
                total, self.lane_points[0], self.parameters + ATTENTION, self.shared_points[0], self.dimension_count,
                self.geometry,
            )
            self.set_distance(0, total)
            for n in range(LANES):
                self.shifts[k][n] = -minimum(self.sensitivities[k][n] * self.distances[0][n], HUGE)
            load_lanes(self.distances[0], &self.weights[dataset, k, first], sizeof(double), count)
            self.add_similarities(self.clear_terms(k), 1)
        return 0
