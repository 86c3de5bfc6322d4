<?xml version="1.0" ?>
<nvidia_smi_log>
<attached_gpus>1</attached_gpus>
<gpu id="00000000:10:00.0">
<product_name>Example GPU</product_name><serial>770</serial><uuid>GPU-0</uuid><vbios_version>1.2</vbios_version>
<gpu_recovery_action>None</gpu_recovery_action>
<gpu_reset_status><reset_required>No</reset_required><drain_and_reset_recommended>N/A</drain_and_reset_recommended></gpu_reset_status>
<pci><pci_bus_id>00000000:10:00.0</pci_bus_id><replay_counter>140</replay_counter><pci_gpu_link_info>
<pcie_gen><max_link_gen>4</max_link_gen><current_link_gen>4</current_link_gen></pcie_gen>
<link_widths><max_link_width>16x</max_link_width><current_link_width>8x</current_link_width></link_widths>
</pci_gpu_link_info></pci>
<clocks_event_reasons><clocks_event_reason_hw_power_brake_slowdown>Not Active</clocks_event_reason_hw_power_brake_slowdown></clocks_event_reasons>
<fb_memory_usage><total>1024 MiB</total><used>900 MiB</used></fb_memory_usage><utilization><gpu_util>0 %</gpu_util></utilization>
<ecc_errors><volatile><sram_uncorrectable_parity>0</sram_uncorrectable_parity><dram_uncorrectable>0</dram_uncorrectable></volatile>
<aggregate><dram_uncorrectable>31</dram_uncorrectable><sram_threshold_exceeded>No</sram_threshold_exceeded></aggregate>
<tpc_repair_pending>No</tpc_repair_pending><unrepairable_memory>No</unrepairable_memory></ecc_errors>
<remapped_rows><remapped_row_unc>2</remapped_row_unc><remapped_row_pending>No</remapped_row_pending><remapped_row_failure>No</remapped_row_failure></remapped_rows>
<temperature><gpu_temp>40 C</gpu_temp><gpu_temp_tlimit>47 C</gpu_temp_tlimit></temperature>
<fabric><state>Completed</state><status>Success</status><health><summary>Healthy</summary><bandwidth>Full</bandwidth></health></fabric>
</gpu>
</nvidia_smi_log>
