# Summed similarity to each category, and the GCM's choice rule.
#
# The lanes hold probes. With few probes they hold exemplars, if there are many, and otherwise parameter vectors. Probes
# are processed in panels and exemplars in tiles, so the working memory is independent of their numbers.

cdef enum:
    MAX_PANEL_BLOCKS = 32  # blocks of probes in a panel
    FEW_PROBES = 64

cdef enum SimilarityMethod:
    # Any parameters. Sums are kept relative to the nearest exemplar, so they cannot underflow.
    SHIFTED
    # City-block, exponential: e^-|x - y| = min(e^2x, e^2y) e^-x e^-y, so a pair needs no exp.
    FACTORIZED
    # Euclidean: the coordinates are scaled by the sensitivity and the attention weights.
    SCALED

FEW_PROBE_COUNT = FEW_PROBES


cdef class SummedSimilarity:
    """The kernel of one thread. `out` receives the summed similarities or, given gamma, the choice probabilities."""

    cdef object arrays  # keeps the views' data alive
    cdef ArrayView probes, exemplars  # (points, dims), contiguous
    cdef ArrayView frequencies  # (exemplars,)
    cdef Py_ssize_t* members  # rows of the exemplars, grouped by category
    cdef Py_ssize_t* offsets  # (categories + 1,): where each group starts
    cdef Py_ssize_t* withheld  # (probes,) or NULL: the exemplar group that each probe excludes, or -1
    cdef Py_ssize_t* groups  # (exemplars,) or NULL
    cdef double* low  # (dims,): the bounding box of probes and exemplars, or NULL if only SHIFTED applies
    cdef double* high
    cdef ArrayView sensitivity, bias  # (batch, categories)
    cdef ArrayView attention  # (batch, dims)
    cdef ArrayView gamma  # (batch,)
    cdef ArrayView out  # (batch, probes, categories)
    cdef Geometry geometry
    cdef bint is_lane_per_exemplar
    cdef double elapsed_ns
    cdef Py_ssize_t probe_count, dimension_count, category_count, block_count
    cdef Scratch scratch
    cdef Lanes* lane_attention  # (dims,)
    cdef Lanes* lane_sensitivity  # (categories,)
    cdef Lanes* log_bias  # (categories,)
    cdef double* lane_gamma
    cdef Lanes* points  # (blocks, dims)
    cdef Lanes* point_terms  # (blocks,): see `transform_points`
    cdef Py_ssize_t* lane_withheld  # (blocks, LANES): `withheld` by lane
    cdef Lanes* sums  # (blocks, categories)
    cdef Lanes* nearest  # (blocks, categories): the d^p that the sums are relative to
    cdef Lanes* distances  # (TILE,)
    cdef Lanes* strengths  # (TILE,)
    cdef Lanes* tile  # (dims, TILE) doubles
    cdef double* scaled_rows  # (TILE, dims)
    cdef double* scale  # (dims,)

    def __init__(self, design, double r, double p, sensitivity, attention, gamma, bias, out):
        cdef ArrayView extent_view
        self.arrays = (design, sensitivity, attention, gamma, bias, out)
        self.geometry = Geometry(r, p)
        initialize_view(&self.probes, design.probes, b"d")
        initialize_view(&self.exemplars, design.exemplars, b"d")
        initialize_view(&self.frequencies, design.frequencies, b"d")
        initialize_view(&self.sensitivity, sensitivity, b"d")
        initialize_view(&self.attention, attention, b"d")
        initialize_view(&self.gamma, gamma, b"d")
        initialize_view(&self.bias, bias, b"d")
        initialize_view(&self.out, out, b"d")
        self.members = get_index_pointer(design.members)
        self.offsets = get_index_pointer(design.offsets)
        self.withheld = get_index_pointer(design.withheld)
        self.groups = get_index_pointer(design.exemplar_groups)
        self.allocate_scratch()
        # FACTORIZED and SCALED transform the points for each parameter vector, which only a large problem amortizes.
        if self.probe_count >= FEW_PROBES and self.offsets[self.category_count] >= 8 * self.category_count:
            if self.withheld == NULL:
                self.arrays += (extent := design.extent,)
                initialize_view(&extent_view, extent[0], b"d")
                self.low = <double*>extent_view.data
                initialize_view(&extent_view, extent[1], b"d")
                self.high = <double*>extent_view.data
                self.tile = self.scratch.allocate_lanes(self.dimension_count * TILE // LANES)
                self.scaled_rows = self.scratch.allocate_doubles(self.dimension_count * (TILE + 2))
                self.scale = self.scratch.allocate_doubles(self.dimension_count)

    cdef int allocate_scratch(self) except -1:
        self.probe_count = self.probes.shape[0]
        self.dimension_count = self.probes.shape[1]
        self.category_count = self.out.shape[2]
        cdef Py_ssize_t dimension_count = self.dimension_count
        cdef Py_ssize_t category_count = self.category_count
        cdef Py_ssize_t member_count = self.offsets[category_count]
        cdef Py_ssize_t tile_size = min(member_count, TILE) + 2, sum_count
        self.is_lane_per_exemplar = (
            self.probe_count < FEW_PROBES and member_count >= 128 * category_count and self.withheld == NULL
        )
        self.block_count = min(MAX_PANEL_BLOCKS, count_blocks(self.probe_count), 1 + 2048 // category_count)
        sum_count = self.block_count * category_count
        if self.is_lane_per_exemplar:
            self.block_count = max(1, min(16, 128 // dimension_count))
            sum_count = 2 * category_count + self.probe_count
        cdef Scratch scratch = Scratch()
        self.scratch = scratch
        self.lane_attention = scratch.allocate_lanes(dimension_count)
        self.lane_sensitivity = scratch.allocate_lanes(category_count)
        self.log_bias = scratch.allocate_lanes(category_count)
        self.lane_gamma = scratch.allocate_doubles(LANES)
        self.points = scratch.allocate_lanes(self.block_count * dimension_count)
        self.point_terms = scratch.allocate_lanes(self.block_count)
        self.sums = scratch.allocate_lanes(sum_count)
        self.nearest = scratch.allocate_lanes(sum_count)
        self.distances = scratch.allocate_lanes(tile_size)
        self.strengths = scratch.allocate_lanes(tile_size)
        self.lane_withheld = scratch.allocate_indices(self.block_count * LANES)
        return 0

    def run(self, Py_ssize_t first, Py_ssize_t last):
        """Compute the outputs with indices in [first, last), where an index is vector * probe_count + probe."""
        with nogil:
            self.compute_range(first, last)

    cdef int compute_range(self, Py_ssize_t first, Py_ssize_t last) except -1 nogil:
        cdef Py_ssize_t vector, i, count, probe_count = self.probe_count
        if probe_count < FEW_PROBES and self.out.shape[0] >= LANES // 2 and not self.is_lane_per_exemplar:
            vector = (first + probe_count - 1) // probe_count
            last = (last + probe_count - 1) // probe_count
            while vector < last:
                self.compute_by_vector(vector, count_active_lanes(vector, last))
                vector += LANES
            return 0
        while first < last:
            vector, i = first // probe_count, first % probe_count
            count = min(
                last - first, probe_count - i, FEW_PROBES if self.is_lane_per_exemplar else self.block_count * LANES
            )
            self.load_parameters(vector, 1)
            if self.is_lane_per_exemplar:
                self.compute_by_exemplar(vector, i, count)
            else:
                self.compute_by_probe(vector, i, count, self.select_method())
            first += count
        return 0

    cdef void load_parameters(self, Py_ssize_t vector, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.dimension_count):
            load_lanes(
                self.lane_attention[j], get_element(&self.attention, vector, j), self.attention.strides[0], count
            )
        for j in range(self.category_count):
            load_lanes(
                self.lane_sensitivity[j], get_element(&self.sensitivity, vector, j), self.sensitivity.strides[0], count
            )
        if self.gamma.data:
            load_lanes(self.lane_gamma, get_element(&self.gamma, vector, 0), self.gamma.strides[0], count)
        if self.bias.data:
            load_log_bias(self.log_bias, &self.bias, vector, count, self.category_count)

    cdef int compute_by_vector(self, Py_ssize_t vector, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, m, k
        cdef int n
        self.load_parameters(vector, count)
        for i in range(self.probe_count):
            for m in range(self.dimension_count):
                fill_lanes(self.points[m], get_element(&self.probes, i, m)[0])
            for n in range(LANES if self.withheld else 0):
                self.lane_withheld[n] = self.withheld[i]
            for k in range(self.category_count):
                self.add_category(1, SHIFTED, k)
            self.store_block(0, get_element(&self.out, vector, i), self.out.strides[0], count)
        return 0

    cdef int compute_by_probe(
        self, Py_ssize_t vector, Py_ssize_t i, Py_ssize_t count, SimilarityMethod method
    ) except -1 nogil:
        cdef Py_ssize_t block, j, k, block_count = count_blocks(count)
        for j in range(block_count * LANES if self.withheld else 0):
            self.lane_withheld[j] = self.withheld[i + (j if j < count else j - j % LANES)]
        for k in range(self.category_count):
            if k == 0 or (method != SHIFTED and self.lane_sensitivity[k][0] != self.lane_sensitivity[k - 1][0]):
                self.load_probes(i, count, method, k)
            self.add_category(block_count, method, k)
        for block in range(block_count):
            j = block * LANES
            self.store_block(
                block, get_element(&self.out, vector, i + j), self.out.strides[1], count_active_lanes(j, count)
            )
        return 0

    cdef int compute_by_exemplar(self, Py_ssize_t vector, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        """Put exemplars in the lanes. Each probe has a block of partial sums, after the two blocks of totals."""
        cdef Py_ssize_t dimension_count = self.dimension_count
        cdef Py_ssize_t category_count = self.category_count
        cdef Py_ssize_t i, j, k, m, start, end, block_count, member
        cdef Lanes* sums = self.sums + 2 * category_count
        cdef Lanes* nearest = self.nearest + 2 * category_count
        cdef double frequency, min_distance
        cdef int n
        for k in range(category_count):
            start, end = self.offsets[k], self.offsets[k + 1]
            while start < end:
                block_count = min(self.block_count, count_blocks(end - start))
                for j in range(block_count * LANES):
                    member = self.members[min(start + j, end - 1)]
                    frequency = get_element(&self.frequencies, member, 0)[0]
                    self.strengths[j // LANES][j % LANES] = frequency * (start + j < end)
                    copy_to_lane(
                        self.points + j // LANES * dimension_count, j % LANES, get_element(&self.exemplars, member, 0),
                        dimension_count,
                    )
                for i in range(count):
                    for j in range(block_count):
                        compute_distance(
                            self.distances[j], self.points + j * dimension_count, self.lane_attention,
                            get_element(&self.probes, first + i, 0), dimension_count, self.geometry,
                        )
                    self.accumulate_similarities(sums[i], nearest[i], k, block_count, start == self.offsets[k])
                start += block_count * LANES
                poll_interrupt(&self.elapsed_ns, count * block_count * (40.0 + 5 * dimension_count))
            for i in range(count):
                min_distance = HUGE
                j = i // LANES * category_count + k
                for n in range(LANES):
                    min_distance = minimum(nearest[i][n], min_distance)
                for n in range(LANES):
                    sums[i][n] *= compute_exp(self.lane_sensitivity[k][n] * (min_distance - nearest[i][n]))
                self.sums[j][i % LANES] = sum_lanes(sums[i])
                self.nearest[j][i % LANES] = min_distance
        for j in range(count_blocks(count)):
            self.store_block(
                j, get_element(&self.out, vector, first + j * LANES), self.out.strides[1],
                count_active_lanes(j * LANES, count),
            )
        return 0

    cdef SimilarityMethod select_method(self) noexcept nogil:
        """Return the fastest method whose intermediate values stay in range for the loaded parameter vector."""
        cdef double diameter = 0, sensitivity = 0
        cdef Py_ssize_t m, k
        if self.low == NULL:
            return SHIFTED
        for m in range(self.dimension_count):
            diameter += self.lane_attention[m][0] * compute_component(self.high[m] - self.low[m], self.geometry)
        for k in range(self.category_count):
            sensitivity = maximum(self.lane_sensitivity[k][0], sensitivity)
        cdef double exponent = sensitivity * pow(diameter, self.geometry.p / self.geometry.r)
        if self.geometry.r == 1 and self.geometry.p == 1 and exponent < 300:
            return FACTORIZED
        if self.geometry.r == 2 and exponent < 450:
            return SCALED
        return SHIFTED

    cdef void load_probes(
        self, Py_ssize_t first, Py_ssize_t count, SimilarityMethod method, Py_ssize_t k
    ) noexcept nogil:
        cdef Py_ssize_t block, m, dimension_count = self.dimension_count
        cdef double log2_sensitivity = self.lane_sensitivity[k][0] * LOG2_E
        if method == SCALED and self.geometry.p == 2:
            log2_sensitivity = sqrt(log2_sensitivity)
        for m in range(dimension_count if method != SHIFTED else 0):
            self.scale[m] = (
                log2_sensitivity * (sqrt(self.lane_attention[m][0]) if method == SCALED else self.lane_attention[m][0])
            )
        for block in range(count_blocks(count)):
            for m in range(dimension_count):
                load_lanes(
                    self.points[block * dimension_count + m], get_element(&self.probes, first + block * LANES, m),
                    dimension_count * sizeof(double), count_active_lanes(block * LANES, count),
                )
            if method != SHIFTED:
                self.transform_points(self.points + block * dimension_count, 1, self.point_terms[block], method)

    cdef void transform_points(
        self, Lanes* points, Py_ssize_t stride, Output point_terms, SimilarityMethod method
    ) noexcept nogil:
        """Center and scale a block of points. `point_terms` receives |x|^2, or e^-sum(x) if FACTORIZED."""
        cdef double* x
        cdef double center, scale
        cdef Py_ssize_t m
        cdef int n
        fill_lanes(point_terms, 0.0)
        for m in range(self.dimension_count):
            x = points[m * stride]
            center = 0.5 * (self.low[m] + self.high[m])
            scale = self.scale[m]
            for n in range(LANES):
                x[n] = (x[n] - center) * scale
                point_terms[n] += -x[n] if method == FACTORIZED else x[n] * x[n]
            if method == FACTORIZED:
                for n in range(LANES):
                    x[n] = compute_exp2(2.0 * x[n])
        if method == FACTORIZED:
            for n in range(LANES):
                point_terms[n] = compute_exp2(point_terms[n])

    cdef inline int add_category(self, Py_ssize_t block_count, SimilarityMethod method, Py_ssize_t k) except -1 nogil:
        cdef Py_ssize_t block, count, first = self.offsets[k]
        for block in range(block_count if method != SHIFTED else 0):
            fill_lanes(self.sums[block * self.category_count + k], 0.0)
            fill_lanes(self.nearest[block * self.category_count + k], 0.0)
        while first < self.offsets[k + 1]:
            count = min(TILE, self.offsets[k + 1] - first)
            if method == SHIFTED:
                for block in range(block_count):
                    self.add_shifted_tile(block, k, first, count)
            else:
                self.add_tile(block_count, method, k, first, count)
            first += count
            poll_interrupt(&self.elapsed_ns, block_count * count * (30.0 + 4 * self.dimension_count))
        for block in range(block_count if method == FACTORIZED else 0):
            multiply_lanes(self.sums[block * self.category_count + k], self.point_terms[block])
        return 0

    cdef void add_tile(
        self, Py_ssize_t block_count, SimilarityMethod method, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count
    ) noexcept nogil:
        cdef double[TILE] strength, point_terms
        cdef double* tile = self.tile[0]
        cdef double* sums
        cdef Lanes* probe
        cdef const double* point
        cdef Py_ssize_t dimension_count = self.dimension_count
        cdef Py_ssize_t block, j, m, member
        # A short tile is padded with copies of its first exemplar that have a strength of 0.
        for j in range(count_blocks(count) * LANES):
            member = self.members[first + j if j < count else first]
            strength[j] = get_element(&self.frequencies, member, 0)[0] if j < count else 0.0
            point = get_element(&self.exemplars, member, 0)
            for m in range(dimension_count):
                tile[m * TILE + j] = point[m]
        for j in range(count_blocks(count)):
            self.transform_points(self.tile + j, TILE // LANES, &point_terms[j * LANES], method)
            if method == FACTORIZED:
                multiply_lanes(&strength[j * LANES], &point_terms[j * LANES])
        if method == SCALED:
            for j in range(count):
                for m in range(dimension_count):
                    self.scaled_rows[j * dimension_count + m] = -2.0 * tile[m * TILE + j]
        for block in range(block_count):
            sums = self.sums[block * self.category_count + k]
            probe = self.points + block * dimension_count
            if method == FACTORIZED:
                add_factorized_tile(sums, probe, tile, strength, count, dimension_count)
            else:
                add_scaled_tile(
                    sums, self.distances, probe, self.point_terms[block], self.scaled_rows, point_terms, strength,
                    count, dimension_count, self.geometry.p == 2,
                )

    cdef inline void add_shifted_tile(
        self, Py_ssize_t block, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t j, member, index = block * self.category_count + k
        for j in range(count):
            member = self.members[first + j]
            compute_distance(
                self.distances[j], self.points + block * self.dimension_count, self.lane_attention,
                get_element(&self.exemplars, member, 0), self.dimension_count, self.geometry,
            )
            fill_lanes(self.strengths[j], get_element(&self.frequencies, member, 0)[0])
            if self.withheld:
                mask_withheld(
                    self.distances[j], self.strengths[j], self.lane_withheld + block * LANES, self.groups[member]
                )
        self.accumulate_similarities(self.sums[index], self.nearest[index], k, count, first == self.offsets[k])

    cdef inline void accumulate_similarities(
        self, double* sums, double* previous_nearest, Py_ssize_t k, Py_ssize_t count, bint is_first
    ) noexcept nogil:
        """Add `count` rows of `distances` and `strengths` to sums that are relative to the running minimum distance."""
        cdef Lanes nearest, total, sensitivity
        cdef Lanes* distances = self.distances
        cdef Lanes* strengths = self.strengths
        cdef Py_ssize_t j
        cdef int n
        if is_first and count == 1:
            copy_lanes(sums, strengths[0])
            copy_lanes(previous_nearest, distances[0])
            return
        copy_lanes(sensitivity, self.lane_sensitivity[k])
        copy_lanes(nearest, &distances[0][0] if is_first else previous_nearest)
        for j in range(count):
            for n in range(LANES):
                nearest[n] = minimum(distances[j][n], nearest[n])
        fill_lanes(total, 0.0)
        if not is_first:
            for n in range(LANES):
                total[n] = sums[n] * compute_exp(sensitivity[n] * (nearest[n] - previous_nearest[n]))
        convert_to_similarities(distances, count, sensitivity, nearest)
        for j in range(count):
            add_product(total, strengths[j], distances[j])
        copy_lanes(sums, total)
        copy_lanes(previous_nearest, nearest)

    cdef inline void store_block(
        self, Py_ssize_t block, double* out, Py_ssize_t stride, Py_ssize_t count
    ) noexcept nogil:
        cdef Lanes* sums = self.sums + block * self.category_count
        cdef Lanes* nearest = self.nearest + block * self.category_count
        cdef Lanes factor
        cdef Py_ssize_t k
        cdef int n
        if self.gamma.data:
            compute_choice_probabilities(
                sums, nearest, self.lane_sensitivity, self.sensitivity.shape[1] > 1, self.lane_gamma, self.log_bias,
                self.category_count,
            )
        for k in range(self.category_count):
            if not self.gamma.data:
                for n in range(LANES):
                    factor[n] = compute_exp(-self.lane_sensitivity[k][n] * nearest[k][n])
                multiply_lanes(sums[k], factor)
            store_lanes(<double*>(<char*>out + k * self.out.strides[2]), stride, count, sums[k])
